"""The check of a whole learner, through Gymnasium environments."""
