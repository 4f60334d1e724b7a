from .claims import CLAIMS as CLAIMS
from .claims import Claim as Claim
from .learning.actor import actor_bias_bound as actor_bias_bound
from .learning.actor import actor_critic_bound as actor_critic_bound
from .learning.actor import actor_noise_bound as actor_noise_bound
from .learning.actor import gradient_error_bound as gradient_error_bound
from .learning.critic import critic_bound as critic_bound
from .learning.critic import critic_constants as critic_constants
from .learning.critic import uniform_critic_constants as uniform_critic_constants
from .learning.mean_reward import mean_reward_mse_bound as mean_reward_mse_bound
from .learning.mean_reward import square_mse_bound as square_mse_bound
from .learning.mean_reward import (
    square_mse_moment_bound as square_mse_moment_bound,
)
from .learning.plans import SamplePlan as SamplePlan
from .learning.plans import plan_actor_critic as plan_actor_critic
from .learning.plans import plan_critic as plan_critic
from .learning.sarsa import sarsa_constant_step_bound as sarsa_constant_step_bound
from .learning.sarsa import sarsa_constants as sarsa_constants
from .learning.sarsa import sarsa_decaying_step_bound as sarsa_decaying_step_bound
from .learning.smoothness import ascent_bound as ascent_bound
from .learning.smoothness import lipschitz_bound as lipschitz_bound
from .prediction.factored import cross_term_bound as cross_term_bound
from .prediction.factored import decomposition_bound as decomposition_bound
from .prediction.factored import factored_error_bound as factored_error_bound
from .prediction.mean_reward import episode_moment_bound as episode_moment_bound
from .prediction.mean_reward import (
    mean_reward_bias_bound as mean_reward_bias_bound,
)
from .prediction.mean_reward import (
    mean_reward_error_bound as mean_reward_error_bound,
)
from .prediction.mean_reward import square_bias_bound as square_bias_bound
from .prediction.mean_reward import square_error_bound as square_error_bound
from .prediction.mean_reward import square_variance_bound as square_variance_bound
from .prediction.mean_reward import (
    square_variance_expansion as square_variance_expansion,
)
from .prediction.pathwise import pathwise_lstd_bound as pathwise_lstd_bound
from .prediction.values import residual_bound as residual_bound
from .prediction.values import return_variance_bound as return_variance_bound
from .prediction.values import td_error_bound as td_error_bound
from .records import Bound as Bound
from .records import Certainty as Certainty
from .records import Constant as Constant
from .sampling.actor import actor_direction as actor_direction
from .sampling.actor import actor_moments as actor_moments
from .sampling.critic import lstd_covariance as lstd_covariance
from .sampling.critic import td_moments as td_moments
from .sampling.gradient import monte_carlo_gradient_mean as monte_carlo_gradient_mean
from .sampling.mean_reward import MeanRewardMoments as MeanRewardMoments
from .sampling.mean_reward import mean_reward_moments as mean_reward_moments
from .sampling.moments import Moments as Moments
from .sampling.sarsa import sarsa_fixed_points as sarsa_fixed_points
from .sampling.sarsa import sarsa_system as sarsa_system
