"""Other programs' logs, in the layouts that they write."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from mbrl import InputError
from mbrl.analysis import load_curves, load_sources
from mbrl.analysis.logs import formats
from mbrl.cli import main
from tests.helpers import train_tiny

STEPS = "step,reward\n0,1\n10,2\n"
SEEDED = "step,reward,seed\n0,1,1\n10,2,1\n0,3,2\n10,4,2\n"


def write(files):
    for name, text in files.items():
        Path("logs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("logs", name).write_text(text)


def monitor(start=100.0, *returns):
    rows = "".join(f"{value},100,{n + 1}\n" for n, value in enumerate(returns or [1, 2]))
    return f'#{{"t_start": {start}, "env_id": "Walk-v9"}}\nr,l,t\n{rows}'


def runs(*sources, **columns):
    found = load_curves(*sources or ["logs"], **columns)[["task", "method", "seed"]]
    return sorted({"|".join(map(str, run)) for run in found.to_numpy().tolist()})


def points(source="logs", **columns):
    return load_curves(source, **columns)[["real_steps", "return"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {f"{m}/Walk-v9_1/0.monitor.csv": monitor() for m in ("ppo", "mine")},
            "Walk-v9|mine|1 Walk-v9|ppo|1",
        ),
        ({f"sac/Hop-v1_{n}/monitor.csv": monitor() for n in (1, 2)}, "Walk-v9|sac|1 Walk-v9|sac|2"),
        (
            {f"ppo/{n}.monitor.csv": monitor(100.0 * n) for n in (1, 2)},
            "Walk-v9|ppo|0 Walk-v9|ppo|1",
        ),
        ({f"ppo/seed{n}.monitor.csv": monitor() for n in (3, 4)}, "Walk-v9|ppo|3 Walk-v9|ppo|4"),
        ({f"{m}/{t}.csv": STEPS for m in "ab" for t in "xy"}, "x|a|0 x|b|0 y|a|0 y|b|0"),
        (
            {f"{t}/{m}.csv": STEPS for m in ("sac", "ours") for t in "xy"},
            "x|ours|0 x|sac|0 y|ours|0 y|sac|0",
        ),
        ({"tdmpc2/cheetah-run.csv": SEEDED}, "cheetah-run|tdmpc2|1 cheetah-run|tdmpc2|2"),
        ({f"dog-run/{n}/big/eval.csv": STEPS for n in (1, 2)}, "dog-run|big|1 dog-run|big|2"),
        (
            {f"Hop-v1/vpg/vpg_s{n}/progress.txt": STEPS for n in (0, 10)},
            "Hop-v1|vpg|0 Hop-v1|vpg|10",
        ),
        (
            {f"mbpo/default/gym___Hop-v1/2026.01.0{n}/10203{n}/results.csv": STEPS for n in (1, 2)},
            "gym___Hop-v1|mbpo|0 gym___Hop-v1|mbpo|1",
        ),
        (
            {f"Hop-v1/horizon_{n}/seed-7/progress.csv": STEPS for n in (1, 5)},
            "Hop-v1|horizon_1|7 Hop-v1|horizon_5|7",
        ),
    ],
)
def test_folders_name_what_a_file_does_not(files, expected):
    write(files)
    assert runs() == expected.split()
    if len(files) > 1 and len({Path(name).name for name in files}) < len(files):  # as after a glob
        assert len(runs(*(f"logs/{name}" for name in files))) == len(expected.split())


def test_workers_are_one_run_in_the_order_of_time():
    write({"ppo/0.monitor.csv": monitor(100.0, 1, 3), "ppo/1.monitor.csv": monitor(100.5, 2, 4)})
    assert points() == [[100, 1], [200, 2], [300, 3], [400, 4]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("env_step,episode,episode_reward,step\n999.0,1.0,-2.5,1.0\n", [[999, -2.5]]),
        ("Epoch\tAverageEpRet\tAverageTestEpRet\tTotalEnvInteracts\n0\t1\t2\t4000\n", [[4000, 2]]),
        ("Wall time,Step,Value\n1.5,10,1\n2.5,20,2\n9.5,20,3\n", [[10, 1], [20, 3]]),
        ("step,env_steps,return\n1,2048,1\n", [[2048, 1]]),
        ("tag,step,value\nlosses/q,5,9\ncharts/episodic_return,10,1\nlosses/q,20,9\n", [[10, 1]]),
        ("steps\treturn\n0\t12\n20.000\t500\n", [[0, 12], [20_000, 500]]),
        ("steps,return,score,by - whom\n10,−5.5,good,me\n", [[10, -5.5]]),
        ("steps,return\n# a note\n#5,9\n10,1\n", [[10, 1]]),
        (
            "time/total_timesteps,rollout/ep_rew_mean,eval/mean_reward\n10,1,\n15,,7\n20,2,\n",
            [[15, 7]],
        ),
    ],
)
def test_real_steps_and_evaluation_returns_are_preferred(text, expected):
    write({"one.csv": text})
    assert points() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tag,step,value\nloss,1,2\ngain,1,3\n", "It has: loss, gain. Name them with --x and --y"),
        ("frame,gain\n1,2\n", "It has: frame, gain. Name them with --x and --y"),
        ('steps,return\n1000,"300,250"\n', "could have decimals or thousands"),
        ("steps,return\n10.000,5\n20.000,7\n", "could have decimals or thousands"),
    ],
)
def test_a_doubt_is_named(text, message):
    write({"one.csv": text})
    with pytest.raises(InputError, match=message):
        load_curves("logs/one.csv")


def test_x_and_y_choose_columns_tags_and_metrics():
    write(
        {
            "wide.csv": "frame,gain,reward\n1,2,9\n",
            "long.csv": "tag,frame,value\nloss,1,8\ngain,3,4\n",
        }
    )
    assert points(x="frame", y="gain") == [[3, 4], [1, 2]]
    run = train_tiny()
    assert points(run, y="vg/cosine") == [
        [r["real_steps"], r["vg/cosine"]] for r in run.metrics[1:]
    ]
    with pytest.raises(InputError, match="no metric named vg/sine"):
        load_curves(run, y="vg/sine")


def test_a_label_may_start_with_a_hash():
    write({"one.csv": "method,steps,return\nbase,0,1\n#2 tuned,0,2\n# a note, with, commas\n"})
    assert runs() == ["unnamed task|#2 tuned|0", "unnamed task|base|0"]


def test_a_chart_exported_from_wandb():
    names = ("Hop-v1/dyna/seed-3", "calm - sea")
    header = [f'"{name} - eval/return{end}"' for name in names for end in ("", "__MIN", "__MAX")]
    rows = '"10","1","0","9","","",""\n"20","2","0","9","5","0","9"\n'
    write({"chart.csv": f'"real_steps",{",".join(header)}\n{rows}'})
    assert runs() == ["Hop-v1|dyna|3", "unnamed task|calm - sea|0"]
    assert points() == [[10, 1], [20, 2], [20, 5]]


def test_dreamers_json_lines():
    rows = [{"step": 5, "train/loss": 1}, {"step": 9, "episode/score": 4.5, "note": "text"}]
    text = "".join(json.dumps(row) + "\n" for row in rows) + '{"step": 1'
    write({f"dmc_walker_walk/dreamerv3/2/{name}.jsonl": text for name in ("metrics", "scores")})
    assert (runs(), points()) == (["dmc_walker_walk|dreamerv3|2"], [[9, 4.5]])


def test_cleanrls_event_files_after_a_restart():
    from torch.utils.tensorboard import SummaryWriter

    for steps, value in (((100, 200), 1), ((200, 300), 2)):
        with SummaryWriter("logs/Hop-v1__ppo_continuous__3__1700000000") as writer:
            writer.add_text("hyperparameters", "text")
            writer.add_scalar("eval/episodic_return", 99, value)  # numbered by episode
            for step in steps:
                writer.add_scalar("charts/episodic_return", value, step)
                writer.add_scalar("losses/value_loss", 7, step)
    assert (runs(), points()) == (["Hop-v1|ppo_continuous|3"], [[100, 1], [200, 2], [300, 2]])


def test_a_folder_that_stable_baselines3_wrote_is_one_run():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common import callbacks, env_util, logger, monitor

    folder = "logs/a2c/CartPole-v1_1"
    env = env_util.make_vec_env("CartPole-v1", 2, 0, monitor_dir=folder)
    agent, judged = sb3.A2C("MlpPolicy", env, seed=0), monitor.Monitor(gym.make("CartPole-v1"))
    agent.set_logger(logger.configure(folder, ["csv", "tensorboard"]))
    agent.learn(200, callbacks.EvalCallback(judged, eval_freq=50, log_path=folder, verbose=0), 1)
    env.close()
    means = np.load(f"{folder}/evaluations.npz")["results"].mean(1)
    assert runs() == ["CartPole-v1|a2c|1"]
    assert points() == [[100, pytest.approx(means[0])], [200, pytest.approx(means[1])]]


def test_the_command_says_what_each_file_became_and_skips_a_stray_one(capsys):
    write({"sac/Hop-v1.csv": STEPS, "sac/shopping.csv": "item,price\nmilk,2\n"})
    train_tiny(out="logs/ours")
    for _ in range(2):  # the first report is no source of the second
        assert main(["report", "logs", "--out", "logs/report"]) == 0
        printed = " ".join(capsys.readouterr().out.split())
    assert "logs/sac/Hop-v1.csv Hop-v1 sac 0 step reward" in printed
    assert "skipped: logs/sac/shopping.csv has no header" in printed
    assert "shopping.csv" in Path("logs/report/report.html").read_text()
    assert len(load_sources("logs")) == 3


def test_a_log_past_the_limit_is_refused_unread():
    with Path("huge.csv").open("wb") as file:
        file.truncate(formats.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over 250 MB"):
        load_curves("huge.csv")


@pytest.mark.parametrize("column", ["episode_reward", "episode/score"])
def test_a_short_file_of_evaluations_wins_over_a_long_one_of_training(column):
    rows = "".join(f"{step},1\n" for step in range(0, 11))
    write({"a/1/train.csv": f"frame,{column}\n{rows}", "a/1/eval.csv": "frame,episode_reward\n9,7"})
    assert points() == [[9, 7]]


def test_episodes_that_end_together_all_count_and_a_restart_still_replaces_them():
    ends = [(10, 1), (10, 1), (10, 7), (20, 50), (30, 0), (20, 2), (20, 4)]
    rows = (json.dumps({"step": step, "episode/score": score}) for step, score in ends)
    write({"a/1/scores.jsonl": "\n".join(rows)})
    assert points() == [[10, 3], [20, 3], [30, 0]]


@pytest.mark.parametrize(
    "name",
    ["{}_2024-03-1{}_12-30-11", "{}-2024031{}-123011", "{}_170000000{}", "Mar1{1}_12-30-11_{0}"],
)
def test_a_start_time_in_a_name_makes_no_new_method(name):
    write({f"{name.format(m, n)}/progress.csv": STEPS for m in ("sac", "ours") for n in (1, 2)})
    assert [run.partition("|")[2] for run in runs()] == ["ours|0", "ours|1", "sac|0", "sac|1"]


def test_stable_baselines_success_rates_load():
    marks = "r;l;t;is_success\n-1;50;1,5;False\n-1;50;2,5;True\n-2;50;3,5;True\n"
    write({"tqc/Push-v1_1/0.monitor.csv": marks})
    assert points(y="success") == [[50, 0], [100, 1], [150, 1]]
    arrays = {"timesteps": [100], "results": [[-3, -5]], "successes": [[True, False]]}
    np.savez("logs/tqc/Push-v1_1/evaluations.npz", **arrays)
    assert (points(y="success"), points()) == ([[100, 0.5]], [[100, -4]])
