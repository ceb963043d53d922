"""Every setting, with its default, its range and the line that `--help` shows for it."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from mbrl.config.references import Reference
from mbrl.config.values import (
    Count,
    Fraction,
    Layers,
    Levels,
    Moment,
    Names,
    PathReference,
    PathText,
    Positive,
    Ramp,
    SignedRamp,
    Size,
    Tags,
    Weight,
)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class TaskSettings(Section):
    id: Reference = ""
    """Gymnasium id, module:Id, or module:factory"""
    args: dict[str, Any] = {}
    """constructor arguments, one key each: task.args.NAME"""
    wrappers: Names = ()
    """module:Wrapper for each Gymnasium wrapper to apply, innermost first"""
    action_repeat: Size = 1
    """steps of the task per decision; 2 for dm_control and metaworld ids"""
    reward: Reference = ""
    """module:function of (state, action, next state), used in place of the learned reward"""
    termination: Reference = ""
    """module:function likewise, or "learned"; by default a built-in rule where one holds"""
    time_feature: bool = False
    """append 0.001 times the episode's step to the observation"""
    history: Annotated[Size, Field(le=32)] = 1
    """the agent and the model see so many of the last observations, and the actions between"""
    pixels: Annotated[Count, Field(le=256)] = 0
    """observe a MuJoCo task through its camera alone, in images of so many pixels a side"""
    matrix_as: Literal["image", "vector"] = "image"
    """how an observation of floats with two axes of 16 or more is read"""
    success: str = ""
    """the entry of `info` that means success; by default success, is_success or solved"""


class RealSettings(Section):
    steps: Size = 2000
    """decisions per round"""
    warmup: Count = 0
    """decisions of the first round, where that is more"""
    random_warmup: bool = False
    """act uniformly at random in the first round"""
    capacity: Size = 1_000_000
    """rows in the real buffer"""
    learn: bool = True
    """update the learner on real data"""
    replay: Fraction = 0.0
    """the share of its offpolicy.* updates that the replay critic takes even with a good model"""
    episode_steps: Ramp = (0.0,)
    """some training episodes are cut after this many decisions, for more starts; 0 cuts none"""
    noise_correlation: Ramp = (0.0,)
    """the chance that a real step keeps the last one's noise, which explores further"""
    explore: Fraction = 0.0
    """probability of acting along the value gradient (model-based action exploration)"""


class AgentSettings(Section):
    policy: Reference = ""
    """module:Class of a policy of your own"""
    args: dict[str, Any] = {}
    """its settings: agent.args.NAME"""
    hidden: Layers = (64, 64)
    """hidden layers of the policy and the critic"""
    activation: Literal["hardswish", "relu", "silu", "tanh"] = "tanh"
    """their activation"""
    optimizer: Literal["adam", "soap"] = "adam"
    """of the policy and the critic"""
    momentum: Annotated[Fraction, Field(lt=1)] = 0.9
    """its first beta"""
    squash: Literal["clip", "tanh"] = "clip"
    """how a sampled action is brought within the task's bounds"""
    overreach: Fraction = 0.0
    """tanh is widened by this over the number of actions and clipped, to reach the bounds"""
    initial_std: Positive = 1.0
    """the Gaussian policy's first standard deviation"""
    min_std: Ramp = (0.0,)
    """a floor under that deviation, which keeps the agent exploring"""
    state_std: bool = False
    """let the standard deviation depend on the state"""
    scaler_rate: Fraction = 1.0
    """how far the agent's scalers move to the true statistics each round"""
    averaging: Ramp = (1.0,)
    """the policy that is evaluated and saved is a running average over so many rounds"""
    policy_norm: bool = False
    """layer normalisation in the policy"""
    critic_gated: bool = False
    """gate the critic's layers as model.gated does, which also normalises them"""
    critic_prior: bool = False
    """the critic starts from the value of earning the mean reward for ever"""
    critic_norm: bool = False
    """layer normalisation in the critic"""
    critic_dropout: Annotated[Fraction, Field(lt=1)] = 0.0
    """dropout in the critic; above 0 its uncertainty is logged"""


class ModelSettings(Section):
    enabled: bool = False
    """learn a dynamics model and train on cyber data"""
    kind: Reference = "ensemble"
    """ensemble, latent, or module:Class"""
    args: dict[str, Any] = {}
    """settings of a model of your own: model.args.NAME"""
    members: Size = 5
    """networks in the ensemble"""
    elites: Size = 5
    """how many of the best generate rollouts"""
    hidden: Layers = (128, 128, 128)
    """hidden layers of each member"""
    width_per_input: Count = 0
    """no layer is wider than this many units per observation and action; 0 for no such bound"""
    activation: Literal["hardswish", "relu", "silu", "tanh"] = "hardswish"
    """their activation"""
    gated: bool = False
    """gate the hidden layers after the first, and show the inputs to each of them"""
    linear: bool = False
    """the networks learn only what an exact linear fit leaves"""
    probabilistic: bool = True
    """predict a distribution; otherwise a point, by squared error"""
    noise_scale: Ramp = (1.0,)
    """the agent trains under so many times the predicted noise"""
    margin: Ramp = (0.0,)
    """it also trains under so many deviations of independent noise, where the model is in error"""
    target: Literal["change", "next"] = "change"
    """predict the state's change, or the next state"""
    scale_outputs: bool = True
    """standardise the targets"""
    updates: Size = 25
    """gradient steps per round"""
    first_updates: Size = 250
    """gradient steps in the first round"""
    batch: Size = 512
    """rows per member and step"""
    recent_share: Fraction = 0.25
    """share of each batch from the newest rows"""
    learning_rate: Positive = 0.012
    """without averaging, it falls to a tenth within each round"""
    weight_decay: Weight = 0.02
    """decoupled, as in AdamW; the ensemble's falls as real rows grow, unless outcomes are luck"""
    averaging: Size = 1
    """rollouts use a running average of the weights over so many gradient steps"""
    holdout_every: Annotated[Size, Field(ge=2)] = 20
    """one row in this many is held out for validation"""


class CyberSettings(Section):
    batch: Size = 5000
    """most cyber steps per update of the learner"""
    horizon: Ramp = (20,)
    """steps per rollout"""
    capacity: Size = 5000
    """rows in the simulation buffer"""
    recent_share: Fraction = 0.5
    """share of stored start states from the newest real rows"""
    max_disagreement: Weight = 0.0
    """end a rollout where the members disagree by more; 0 never does"""
    learn: bool = True
    """update the learner on cyber data"""
    curiosity: Weight = 0.0
    """reward for new states, while the task has shown nothing but costs"""
    disagreement_bonus: Ramp = (0.0,)
    """reward for steps on which the members disagree, relative to the rewards' size"""
    by_merit: bool = False
    """move the training from cyber to replayed real data as far as the model proves poor"""


class ValueGradientSettings(Section):
    updates: Count = 0
    """updates after each full cyber batch; with 0 the gradient is only tracked"""
    rollouts: Size = 250
    """rollouts per update"""
    horizon: Ramp = (5,)
    """steps per rollout"""
    trace_decay: Fraction = 0.95
    """lambda of the differentiated return"""
    learning_rate: Ramp = (1.5e-3, 2e-4)
    """of the policy"""
    critic_learning_rate: Ramp = (2e-3,)
    """of the critic, which learns from the same rollouts"""
    target_entropy: SignedRamp = (0.2, -0.6)
    """per action dimension; the entropy weight is tuned towards it"""
    entropy_offset: Weight = 0.0
    """taken off the sum of that target over the action dimensions"""
    temperature: Weight = 0.2
    """the first and largest entropy weight, relative to the rewards' size; 0 for no bonus"""
    invert: bool = False
    """gradient inversion, for clipped actions"""


class LearnerSettings(Section):
    kind: Reference = "ppo"
    """a built-in learner, or module:Class"""
    args: dict[str, Any] = {}
    """settings of a learner of your own: learner.args.NAME"""
    learning_rate: Ramp = (3e-4,)
    """of the policy"""
    critic_learning_rate: Ramp = (3e-4,)
    """of the critic"""
    epochs: Size = 10
    """passes over each batch"""
    minibatch: Size = 64
    """rows per gradient step"""
    trace_decay: Fraction = 0.95
    """lambda of the advantage estimate"""
    standardize: bool = True
    """standardise advantages"""
    entropy: Ramp = (0.0,)
    """weight of the entropy bonus"""
    max_kl: Ramp = (0.0,)
    """KL bound of one update: PPO's guard (0 for none), TRPO's delta, ppo-kl's target"""
    max_grad_norm: Positive = 0.5
    """bound on the gradient"""


class PPOSettings(Section):
    clip: Positive = 0.2
    """range of the probability ratio"""
    overshoot: Weight = 0.0
    """penalty on a mean action beyond the bounds, where clipping would swallow all exploration"""
    on_max_kl: Literal["stop", "rollback"] = "stop"
    """keep or undo the epoch that passes the KL bound"""


class TRPOSettings(Section):
    damping: Weight = 0.1
    """added to the Fisher matrix's diagonal"""


class A2CSettings(Section):
    window: Size = 32
    """n of the n-step returns; option-critic uses it too"""
    overshoot: Weight = 0.0
    """as ppo.overshoot; option-critic uses it too"""
    shared_trunk: bool = False
    """policy and critic share their hidden layers"""


class QPropSettings(Section):
    variant: Literal["conservative", "aggressive"] = "conservative"
    """how the control variate is gated"""


class OffPolicySettings(Section):
    updates_per_step: Positive = 1.0
    """gradient steps per update, as a multiple of real.steps"""
    minibatch: Size = 256
    """replayed rows per gradient step"""
    target_rate: Fraction = 0.005
    """how far the target networks follow per step"""
    noise: Ramp = (0.2, 0.1)
    """action noise of DDPG and TD3"""
    target_entropy: SignedRamp = (-1.0,)
    """SAC's, per action dimension"""


class OptionSettings(Section):
    count: Annotated[Size, Field(ge=2)] = 2
    """sub-policies of hppo and option-critic"""
    switching: Literal["step", "interval", "confidence"] = "interval"
    """when hppo's manager decides"""
    interval: Size = 5
    """steps between decisions, for "interval" """
    max_entropy: Fraction = 0.9
    """for "confidence": decide when the manager's entropy is below this share of its maximum"""
    rewards: Reference = ""
    """module:function of (state, action, next state) giving one reward per sub-policy"""
    epsilon: Ramp = (0.3, 0.1)
    """option-critic's probability of a random option"""
    deliberation_cost: Weight = 0.02
    """option-critic's cost of ending an option"""


class ScheduleSettings(Section):
    kind: Reference = "fixed"
    """fixed, no-cyber, random, dqn, reinforce, multi-head, adaptive, or module:Class"""
    args: dict[str, Any] = {}
    """settings of a schedule of your own: schedule.args.NAME"""
    guided_resets: Ramp = (0.0,)
    """a0: weight of the critic in choosing real start states"""
    stored_starts: Ramp = (1.0,)
    """a1: probability that a rollout starts from a stored state, not an initial one"""
    real_share: Ramp = (0.0125,)
    """a2: real steps as a share of real and cyber steps"""
    guided_resets_levels: Levels = (0.2, 1.0)
    """the two values of a0 that random, dqn, reinforce and multi-head choose from"""
    stored_starts_levels: Levels = (0.2, 1.0)
    """likewise for a1"""
    real_share_levels: Levels = (0.2, 1.0)
    """likewise for a2"""


class PlanSettings(Section):
    enabled: bool = False
    """choose the real actions, also in evaluations, by planning in the model"""
    guided: bool = True
    """plan around a policy, and end on its critic; otherwise there is no agent at all"""
    horizon: Annotated[Size, Field(le=10_000)] = 3
    """steps per plan"""
    candidates: Size = 128
    """plans tried in each iteration"""
    elites: Size = 16
    """the best of them, from which the next are drawn"""
    iterations: Size = 2
    """of that search, for each action"""
    particles: Size = 1
    """sampled rollouts of each candidate"""
    initial_std: Positive = 1.0
    """of the search: in the policy's deviations, or else in half the actions' range"""
    noise_exponent: Annotated[Weight, Field(le=10)] = 2.0
    """0 for white noise along a plan; more gives smoother plans"""
    kept_share: Fraction = 0.3
    """share of the elites that is tried again, also a step later"""


class OfflineSettings(Section):
    rounds: Count = 0
    """rounds that learn from --data alone, before any real step"""
    penalty: Weight = 1.0
    """reward taken off, relative to its size, per unit of the members' disagreement"""


class EvalSettings(Section):
    every: Size = 5000
    """real steps between evaluations, which wait for the round to end"""
    episodes: Size = 10
    """episodes per evaluation"""
    max_steps: Size = 10_000
    """cut-off for an episode of a task that has no time limit"""
    info: Tags = ()
    """entries of `info`, such as a cost, whose sums over an episode are logged"""


class CheckpointSettings(Section):
    every: Size = 5000
    """real steps between checkpoints, which wait for the round to end"""


def _check_project(name: str) -> str:
    if len(name) > 128 or set(name) & set("/\\#?%:"):
        raise ValueError("W&B allows at most 128 characters, and none of / \\ # ? % :")
    return name


class WandbSettings(Section):
    mode: Literal["disabled", "offline", "online"] = "disabled"
    """whether to mirror the log to Weights & Biases"""
    project: Annotated[str, AfterValidator(_check_project)] = ""
    """by default W&B's own setting, or else dyna-mbrl"""
    entity: str = ""
    """its team or user, if not your default"""
    group: Annotated[str, Field(max_length=128)] = ""
    """by default W&B's own setting, or else task/method"""
    name: str = ""
    """by default W&B's own setting, or else task/method/seed-S"""
    tags: Tags = ()
    """separated by commas"""
    video: bool = False
    """send a clip of an evaluation episode at the end"""
    artifacts: bool = False
    """send the policy and the model at the end"""


class Config(Section):
    method: str = "dyna"
    """a preset of all settings; `mbrl methods` lists them"""
    label: str = ""
    """a name for this variant in folders, reports and W&B, in place of the method's"""
    steps: Count = 50_000
    """the exact number of real training steps"""
    data: PathReference = ""
    """transitions to start with: a run folder, a .npz, or minari:DATASET_ID"""
    data_layout: Literal["auto", "transitions", "rlds", "dreamer-v2", "dreamer-v3"] = "auto"
    """which step a row's action and reward belong to, in data without next observations"""
    init_from: PathText = ""
    """a run whose model and agent to start from"""
    seed: Count = 0
    """every random generator derives from it"""
    device: Literal["cpu", "cuda", "auto"] = "cpu"
    """where the networks and buffers live"""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """of large matrix products; auto takes bfloat16 where the processor has it"""
    compile: bool = False
    """compile the updates, which pays on runs of ten minutes or more"""
    threads: Annotated[Size, Field(le=1024)] = 1
    """CPU threads"""
    effort: Annotated[Positive, Field(le=100)] = 1.0
    """multiplies the model's, the cyber and the value-gradient updates per real step"""
    discount: Annotated[Fraction, Field(lt=1)] = 0.99
    """gamma"""
    episodes_ahead: Weight = 0.0
    """gamma's horizon is so many times the longest episode; 0 keeps gamma"""
    tensorboard: bool = False
    """also write the log as TensorBoard events, into the run folder"""
    task: TaskSettings = TaskSettings()
    real: RealSettings = RealSettings()
    agent: AgentSettings = AgentSettings()
    learner: LearnerSettings = LearnerSettings()
    model: ModelSettings = ModelSettings()
    cyber: CyberSettings = CyberSettings()
    vg: ValueGradientSettings = ValueGradientSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    ppo: PPOSettings = PPOSettings()
    trpo: TRPOSettings = TRPOSettings()
    a2c: A2CSettings = A2CSettings()
    qprop: QPropSettings = QPropSettings()
    offpolicy: OffPolicySettings = OffPolicySettings()
    options: OptionSettings = OptionSettings()
    plan: PlanSettings = PlanSettings()
    offline: OfflineSettings = OfflineSettings()
    eval: EvalSettings = EvalSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    wandb: WandbSettings = WandbSettings()

    @property
    def name(self) -> str:
        return self.label or self.method

    @property
    def has_agent(self) -> bool:
        return self.plan.guided or not self.plan.enabled

    @property
    def may_replay(self) -> bool:
        """Whether a replay critic stands ready."""
        is_wanted = self.cyber.by_merit or self.real.replay > 0
        return is_wanted and self.model.enabled and self.real.learn

    @property
    def round_steps(self) -> int:
        """The task's own steps in an ordinary round. On the clock, an offline one counts alike."""
        return self.real.steps * self.task.action_repeat

    @property
    def clock_steps(self) -> int:
        """The whole run's length, for ramps."""
        return self.steps + self.offline.rounds * self.round_steps

    def moment(self, clock: int) -> Moment:
        """The run's progress after so many of its `clock_steps`."""
        moment = Moment(clock / self.clock_steps)
        moment.decisions = clock / self.task.action_repeat
        return moment

    def planning_penalty(self, real_steps: int) -> float:
        """For a plan in a model that has learned from given data alone."""
        return self.offline.penalty if self.offline.rounds and not real_steps else 0.0
