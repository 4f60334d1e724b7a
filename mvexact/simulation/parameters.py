"""The descriptions of the parameters that `sample` shares with the estimators."""

RUN_LENGTHS = {
    "steps": """
        steps : int
            The length of a run in steps. It starts again whenever an episode is over.""",
    "episodes": """
        episodes : int
            The length of a run in episodes. If one might never end, give a `horizon` too.""",
    "horizon": """
        horizon : int, optional
            Truncate each episode after this many steps.""",
}
