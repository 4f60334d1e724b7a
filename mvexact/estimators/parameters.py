"""The descriptions of the parameters that several estimators share."""

from mvexact.docstrings import documenter
from mvexact.simulation.parameters import RUN_LENGTHS
from mvexact.solvers.off_policy import PARAMETERS as OFF_POLICY_PARAMETERS

documented = documenter(
    **RUN_LENGTHS,
    **OFF_POLICY_PARAMETERS,
    behaviour="""
        behaviour : array_like, SoftmaxPolicy or EpsilonGreedyPolicy, optional
            The policy b that acts, or that logged the `trajectories`, if it is not `policy`. Steps
            are then weighted by the ratios ρ = π/b, so b must take each action that π takes.""",
    runs="""
        runs : int
            The number of independent runs. Run r is the same however many there are.""",
    path="""
        path : bool, int or list of int
            Also keep the estimates along the way: True after every step, episode or iteration, a
            number for so many even checkpoints, or a list of the counts at which to read them.""",
    trajectories="""
        trajectories : Trajectories, optional
            Recorded data to learn from, in place of sampling. Data that the model and the policy
            could not have produced are an error.""",
    mean_reward="""
        mean_reward : number or array_like, optional
            The Ĵ in R − λ(R − Ĵ)², or one for each run. The default is the true J.""",
    mean_reward_sizes="""
        mean_reward_episodes, mean_reward_horizon : int, optional
            The number and the length of the separate episodes from which J is estimated.""",
    shared="""
        shared : bool
            Estimate J from the estimator's own episodes instead, up to `horizon` steps of each.""",
    state_features="""
        features : array_like, optional
            (S, K): a row of K features for each state. Without them the values are a table.""",
    softmax_policy="""
        policy : SoftmaxPolicy
            The policy's features, and the parameters θ at which every run starts.""",
    step_size="""
        step_size : number or Decay
            α, constant or decaying.""",
    critic_step_size="""
        critic_step_size : number or Decay
            The step size of the critic's TD(0).""",
    initial_coefficients="""
        initial_coefficients : number or array_like, optional
            The coefficients of the values at which every run starts; 0 by default.""",
    initial_values="""
        initial_values : number or array_like, optional
            (S, A): the table at which every run starts; 0 by default.""",
    exploration="""
        exploration : number or Decay
            ε, the chance of an action drawn uniformly from the available ones.""",
    iterations="""
        iterations : int
            The length of a run, in updates of θ.""",
    gradient_sizes="""
        horizon : int
            The length of an episode, at which its returns are cut off.
        episodes : int
            The episodes that one estimate of the gradient averages.""",
    actor_batch="""
        batch_size : int
            The steps that one update of the actor averages.
        restart_in_td_error : bool
            Let δ use the state after a restart, as Xu, Wang and Liang (2020) sample it. That
            biases the step.""",
    estimator="""
        estimator : callable
            `td`, `lstd`, `tdc`, `emphatic_td`, `residual_gradient`, `monte_carlo` or
            `gradient_monte_carlo`; or your own function from one run's `Trajectories` to (S,)
            values. With a `behaviour`, yours must apply the ratios itself.""",
    estimator_options="""
        step_size, initial_coefficients, trace_decay, batch_size : optional
            Passed on to the estimator. None leaves its own default, here and for `runs` and `seed`.
        pathwise, correction_step_size, successors, visits : optional
            Likewise, for `lstd`, `tdc`, `residual_gradient` and `monte_carlo`.""",
)
