"""Drives a training to its end, and keeps its folder sound whatever stops it."""

import logging
from contextlib import ExitStack, closing, suppress
from typing import Any

from mbrl.config import Config
from mbrl.config.resolve import given_objects
from mbrl.config.task_presets import preset_arguments
from mbrl.control.assembly import choose_device
from mbrl.errors import InputError, RunError, describe
from mbrl.nets.precision import has_bfloat16
from mbrl.process_state import process_settings
from mbrl.runs.given_data import digest, is_at_hand, read_data
from mbrl.runs.own_code import check_code, fingerprint, forget_variables
from mbrl.runs.provenance import describe_run
from mbrl.runs.recorders import Checkpoints, append_to_log
from mbrl.runs.setup import Request, settle
from mbrl.runs.signals import StopSignals
from mbrl.runs.training import Callback, Training
from mbrl.store import checkpoint
from mbrl.store.folder import Run, clear, locked, update_info, write_atomically, write_settings
from mbrl.store.frames import with_frames
from mbrl.tasks import Spaces
from mbrl.tasks.fingerprint import mismatch
from mbrl.tasks.identity import identify
from mbrl.tasks.source import TaskSource
from mbrl.tracking.progress import Progress
from mbrl.tracking.tensorboard import TensorBoard
from mbrl.tracking.wandb_mirror import WandbMirror

log = logging.getLogger("mbrl")


def run_to_end(run: Run, config: Config, request: Request) -> None:
    is_new = request.overwrite or not run.has_checkpoint
    code = fingerprint(config)
    with (
        process_settings(config.threads),
        # The training is built first, so that bad input leaves no folder behind, and removes none.
        closing(Training(config, run, request.callbacks, is_new=is_new)) as training,
        locked(run),
    ):
        try:
            if request.overwrite and run.info_file.exists():
                clear(run)
            training.identity["code"] = code
            _open(run, training, request)
            try:
                with StopSignals() as signals:
                    _train(run, training, signals, request.quiet)
            finally:
                forget_variables(run, config, code)
        except OSError as error:
            raise RunError(
                f"Cannot write to {run.path}: {error.strerror or error}. The last checkpoint is "
                "intact: resume the run once the folder can be written."
            ) from error
    if training.pruned is not None:
        raise training.pruned


def check_task(run: Run, config: Config) -> None:
    """For a finished run that is asked for again: is it still the same task, and the same data?"""
    has_gpu = config.device != "cpu"  # a finished run may be asked for on a machine without one
    source = TaskSource(config.task, choose_device("auto" if has_gpu else "cpu"))
    with process_settings(), closing(source.make(config.seed)) as task:
        identity = identify(source, task, config.eval.max_steps)
        _check_same_task(run, identity)
        _check_same_data(run, config, task.spaces, identity, source.rule(task))


def _check_same_task(run: Run, identity: dict[str, Any]) -> None:
    if difference := mismatch(run.info.get("made", identity), identity):
        raise InputError(
            f"{run.path} holds a run of another task: {difference}. Choose another --out, or "
            "start anew with --overwrite."
        )


def _check_same_data(
    run: Run, config: Config, spaces: Spaces, identity: dict[str, Any], rule: str | None
) -> None:
    """By its content. Data that is gone from its place is needed no more."""
    known, is_moved = run.info.get("made", {}).get("data"), config.data != run.config.data
    if not is_moved and not (known and is_at_hand(config.data)):
        return
    if digest(read_data(config, spaces, identity, rule)) != known:
        raise InputError(
            f"{run.path} holds a run on other data than {config.data} has now. "
            "Choose another --out."
        )


def _open(run: Run, training: Training, request: Request) -> None:
    config, world = training.config, training.world
    if run.info_file.exists() and run.config_file.exists():
        _reopen(run, training, request)
    else:
        described = describe_run(training.asked, world.spaces.sizes, world.device, world.precision)
        update_info(run, status="running", made=training.identity, **described)
        if world.precision == "bfloat16" and not has_bfloat16(world.device):
            log.warning("This device emulates bfloat16, very slowly. Use --precision auto.")
    write_settings(run, config)
    write_atomically(run.log_file, "".join(training.lines).encode())
    if changed := preset_arguments(config.task.id, config.task.args):
        arguments = ", ".join(f"{name}={value}" for name, value in changed.items())
        log.warning(
            "The preset reduces the observations of %s (%s). Its reward is unchanged.",
            *(config.task.id, arguments),
        )


def _reopen(run: Run, training: Training, request: Request) -> None:
    config, old = training.config, run.config
    _check_same_task(run, training.identity)
    if request.names_data:
        rule = training.task_facts["termination_rule"]
        _check_same_data(run, config, training.eval_task.spaces, training.identity, rule)
    sizes = training.world.spaces.sizes  # another process may have begun, with other settings
    settle(run, config.model_copy(update={"steps": old.steps}), sizes=sizes, trust=True)
    if (old.threads, old.device) != (config.threads, config.device):
        log.warning("With other threads or another device, a resume is not exact to the bit.")
    check_code(run, config, request.accept_edits)
    if found := checkpoint.read_checkpoint(run):
        training.load_state_dict(with_frames(run, found[0]))
        if config.steps < training.real_steps:
            raise InputError(
                f"{run.path} has taken {training.real_steps:,} steps; --steps cannot be fewer."
            )
        if found[1] != run.checkpoint_file:  # a damaged file must not become the previous one
            run.checkpoint_file.unlink(missing_ok=True)
    if run.status == "stopped":  # asked to go on
        training.stopped = False
    _keep_precision(run, training)
    made = {"code": training.identity["code"]} | run.info.get("made", training.identity)
    update_info(run, status="running", error=None, made=made, sizes=sizes)


def _keep_precision(run: Run, training: Training) -> None:
    """A run keeps its precision, unless it has moved to where that would be emulated."""
    info, world = run.info, training.world
    world.precision = info.get("precision", "float32")
    has_moved = info["hardware"].get("bfloat16") and not has_bfloat16(world.device)
    if world.precision == "bfloat16" and has_moved:
        log.warning("This device has no bfloat16, so the run goes on in float32.")
        world.precision = "float32"
        update_info(run, precision="float32")


def _train(run: Run, training: Training, signals: StopSignals, quiet: bool) -> None:
    config, checkpoints = training.config, Checkpoints(run, training)
    with ExitStack() as stack:
        try:
            progress = Progress(f"{config.name} on {config.task.id}", config.clock_steps, quiet)
            mirror = stack.enter_context(closing(WandbMirror(run, config.wandb)))
            mirror.open()
            stack.enter_context(closing(progress)).start(training.world.clock)
            keepers: list[Callback] = [append_to_log, checkpoints]
            viewers: list[Callback] = [mirror, progress]
            if config.tensorboard:
                viewers.append(stack.enter_context(closing(TensorBoard(run, config))))
            while not training.finished or training.owes_evaluation:
                row = training.advance()
                with signals.held():
                    for callback in keepers:
                        callback(training, row)
                for callback in viewers:
                    callback(training, row)
                signals.check()
            if training.best is not None:
                checkpoint.save(run.best_policy_file, {"policy": training.best})
            training.save_policy(run.policy_file)
            update_info(run, status="stopped" if training.stopped else "complete")
        except BaseException as error:
            signals.holding = True
            failed = isinstance(error, Exception)
            with suppress(OSError):  # the first error is the one to report
                update_info(
                    run,
                    status="failed" if failed else "interrupted",
                    error=describe(error) if failed else None,
                )
            checkpoints.save()
            where = f"{run.path} is saved at {checkpoints.saved_steps:,} real steps; "
            again = (
                "repeating the call" if given_objects(config).keys() - {"data"} else "`mbrl resume`"
            )
            where += f"{again} goes on from there."
            if isinstance(error, RunError):
                raise RunError(
                    f"{error} (After {training.real_steps:,} real steps.) {where}"
                ) from error
            error.add_note(where)
            raise
