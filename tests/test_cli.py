"""The commands that play, as a user runs them."""

import errno
import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import gymnasium
import pytest

from mimic_jax.cli import main
from mimic_jax.errors import MimicError
from mimic_jax.pipeline.folder import RunFolder

FORMAT_1 = Path(__file__).parent / "format_1"


def command(*words, **options):
    line = [sys.executable, "-m", "mimic_jax", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, check=True, **options).stdout


def balance(observation):
    return (observation[2] + 0.5 * observation[3] > 0) * 1


def tilted(observation):
    return 0


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    printed = command("distill", "CartPole-v1", cwd=folder)
    return next(folder.glob("runs/*")), printed


def test_the_readmes_first_command_gives_a_policy_that_plays_in_gymnasium(first_run):
    folder, printed = first_run
    result = json.loads((folder / "result.json").read_text())
    assert "push_right if" in printed and "95% interval" in printed
    assert result["leaves"] <= 4 and result["student_return"]["mean"] >= 495
    assert result["teacher_reached_target"] and result["command"] == "mimic-jax distill CartPole-v1"
    assert "image/svg+xml" in (folder / "report.html").read_text()
    act, env = runpy.run_path(folder / "policy.py")["act"], gymnasium.make("CartPole-v1")
    for seed in range(5):
        observation, _ = env.reset(seed=seed)
        for _ in range(500):
            observation, _, fell, _, _ = env.step(act(observation))
            assert not fell


def test_the_same_command_resumes_and_another_is_refused(first_run, capsys):
    folder, before = first_run[0], contents(first_run[0])
    assert main(["distill", "CartPole-v1", "--out", str(folder)]) == 0
    assert "already finished" in capsys.readouterr().out
    assert main(["distill", "CartPole-v1", "--out", str(folder), "--seed", "1"]) == 2
    assert "differs from this one in: seed" in capsys.readouterr().err
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["student.json", "teacher.json"])
def test_evaluate_plays_students_and_teachers(name, first_run, capsys):
    assert main(["evaluate", str(first_run[0] / name), "CartPole-v1", "--json"]) == 0
    played = json.loads(capsys.readouterr().out)
    assert played["episodes"] == 1000 and played["return"]["mean"] >= 495


@pytest.mark.parametrize("method", ["viper", "lmut"])
def test_the_other_methods_learn_from_a_saved_teacher(method, first_run, tmp_path):
    words = ["--teacher", str(first_run[0]), "--method", method, "--out", str(tmp_path)]
    assert main(["distill", "CartPole-v1", *words, "--max-leaves", "64"]) == 0
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["student_return"]["mean"] > 400 and result["trade_off"][0]["leaves"] == 1


def test_a_teacher_that_missed_its_target_is_reported(tmp_path, capsys):
    assert main(["train", "CartPole-v1", "--max-env-steps", "1000", "--out", str(tmp_path)]) == 0
    assert "missed its reward target of 499" in capsys.readouterr().out


def test_an_onnx_agent_on_a_single_instance_simulator_keeps_to_its_budget(tmp_path, monkeypatch):
    onnx = pytest.importorskip("onnx")
    from tests.toy_simulators import OneLicence

    class Counted(OneLicence):
        taken = 0

        def step(self, action):
            Counted.taken += 1
            return super().step(action)

    module = sys.modules[__name__]
    monkeypatch.setattr(module, "plant", lambda: Counted(tmp_path / "licence"), raising=False)
    graph = """<ir_version: 8, opset_import: ["" : 17]> agent (float[N, 2] x) => (float[N, 2] q)
        <float[2, 2] w = {1, -1, 0, 0}> { q = MatMul(x, w) }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "agent.onnx")
    (tmp_path / "agent.toml").write_text('source = "agent.onnx"\ngives = "q_values"')
    words = [
        "--teacher",
        str(tmp_path / "agent.toml"),
        "--workers",
        "1",
        "--out",
        str(tmp_path / "out"),
    ]
    limits = ["--max-episode-steps", "40", "--max-env-steps", "5000", "--max-leaves", "1"]
    assert main(["distill", f"{__name__}:plant", *words, *limits]) == 0
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert result["student_return"]["mean"] == 40 and Counted.taken <= 5000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("distil CartPole-v1", "Did you mean 'distill'"),
        ("distill CartPol-v1", "CartPole-v1"),
        ("distill CartPole-v1 --max-leaves 0", "max_leaves must be at least 1"),
        ("distill CartPole-v1 --method magic", "method must be one of"),
        ("distill CartPole-v1 --preset paper", "belongs to the method 'lmut'"),
        ("distill CartPole-v1 --method lmut --max-terms 2", "not 'lmut'"),
        ("distill CartPole-v1 --lmut.epochs 3", "no use with --method dagger"),
        ("distill CartPole-v1 --leaf-features pole_angel", "Did you mean 'pole_angle'"),
        ("distill CartPole-v1 --method viper --max-terms 2", "no use with constant leaves"),
        ("distill CartPole-v1 --report-features pole_angle", "two different features"),
        ("distill CartPole-v1 --max-env-steps 100", "must be at least"),
        ("distill CartPole-v1 --env-kwargs g=3", "must be JSON"),
        ("distill CartPole-v1 --teacher nowhere.zip", "nowhere.zip"),
        ("distill CartPole-v1 --teacher {here}:balance --method viper", "gives actions alone"),
        ("distill CartPole-v1 --teacher {here}:tilted", "no better than random"),
        ("distill Pendulum-v1 --method lmut", "discrete actions"),
        ("distill Acrobot-v1 --teacher {run}", "4 features"),
        ("evaluate {run} Pendulum-v1", "4 features"),
        ("distill CartPole-v1 --out {run}/policy.py/below", "Cannot write"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(
    words, message, first_run, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(words.format(here=__name__, run=first_run[0]).split()) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not contents(tmp_path)


def test_help_imports_no_jax():
    code = "import sys; from mimic_jax.cli import main\ntry: main(['distill', '-h'])\n"
    code += "finally: assert 'jax' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--max-leaves" in done.stdout


def write_run(path, seed, names, overwrite=False, fails=False):
    folder = RunFolder(path, "task", {"seed": seed}, ["result"], overwrite)
    assert not folder.is_finished()
    with folder.working() as work:
        for name in names:
            (work / name).parent.mkdir(exist_ok=True)
            (work / name).write_text(str(seed))
        if fails:
            raise KeyboardInterrupt


def test_overwriting_replaces_a_runs_files_and_no_others(tmp_path):
    write_run(tmp_path, 0, ["result", "sizes/1", "sizes/2"])
    (tmp_path / "sizes/mine").write_text("mine")
    with pytest.raises(KeyboardInterrupt):
        write_run(tmp_path, 1, ["result"], overwrite=True, fails=True)
    assert (tmp_path / "result").read_text() == "0"
    write_run(tmp_path, 1, ["result", "sizes/1"], overwrite=True)
    left = {path.name: text for path, text in contents(tmp_path).items() if path.suffix == ""}
    assert left == {"result": b"1", "1": b"1", "mine": b"mine"}


@pytest.mark.parametrize("name", ["result", "sizes/1"])
def test_a_users_file_is_never_replaced_unasked(name, tmp_path):
    (tmp_path / "sizes").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(MimicError, match=name):
        write_run(tmp_path, 0, ["result", "sizes/1"])
    assert (tmp_path / name).read_text() == "mine"


def test_a_run_that_lacks_a_file_does_not_replace_the_others_unasked(tmp_path):
    write_run(tmp_path, 0, ["result", "sizes/1"])
    (tmp_path / "result").unlink()
    with pytest.raises(MimicError, match="without its result"):
        write_run(tmp_path, 0, ["result", "sizes/1"])


def test_no_result_is_reused_for_an_environment_that_is_the_users_code(tmp_path, capsys):
    words = ["train", "tests.tracking:Tracking", "--max-env-steps", "200", "--out", str(tmp_path)]
    assert [main(words), main(words)] == [0, 2]
    assert "tests.tracking may have changed" in capsys.readouterr().err


def test_a_reader_that_leaves_early_gets_no_traceback():
    line = [sys.executable, "-m", "mimic_jax", "explain", FORMAT_1]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


@pytest.mark.parametrize("changed", [False, True])
def test_an_interrupted_distillation_resumes_unless_the_teachers_code_changed(
    tmp_path, monkeypatch, capsys, changed
):
    from mimic_jax import journal, rollout
    from mimic_jax.pipeline import measuring

    monkeypatch.setattr(journal, "SHORT_RUN_SECONDS", 0)
    monkeypatch.setattr(journal, "QUICK_STEP_SECONDS", -1)
    gathered, collect = [], rollout._collect
    monkeypatch.setattr(rollout, "_collect", lambda *call: gathered.append(1) or collect(*call))

    def distill(out):
        gathered.clear()
        words = ["distill", "CartPole-v1", "--teacher", f"{__name__}:balance", "--max-leaves", "1"]
        return main([*words, "--dagger.rounds", "3", "--out", str(tmp_path / out)])

    with monkeypatch.context() as patch:
        patch.setattr(measuring, "measure", Mock(side_effect=KeyboardInterrupt))
        assert distill("broken") == 130 and len(gathered) == 3
    assert not list((tmp_path / "broken").glob("[!.]*"))
    if changed:
        monkeypatch.setattr(sys.modules[__name__], "balance", lambda x: (x[2] + 0.4 * x[3] > 0) * 1)
    assert distill("broken") == 0
    resumed = len(gathered)
    assert distill("whole") == 0 and len(gathered) - resumed == (0 if changed else 2)
    students = [(tmp_path / out / "student.json").read_text() for out in ("broken", "whole")]
    assert students[0] == students[1] and not list((tmp_path / "broken").glob(".*"))


KILLED_WHILE_WRITING = """
import os, pathlib, signal, sys
from mimic_jax import cli, journal
from mimic_jax.teachers import training

training.CHECKPOINT_SECONDS = journal.SHORT_RUN_SECONDS = 0
journal.QUICK_STEP_SECONDS = -1
sign, replace = sys.argv.pop(), pathlib.Path.replace

def replace_then_die(partial, path):
    replace(partial, path)
    if path.match(sign):
        partial.write_text("the start of the next write")
        os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.replace = replace_then_die
cli.main()
"""


def test_a_run_killed_while_it_trains_and_while_it_distils_ends_the_same(first_run, tmp_path):
    words, out = ["distill", "CartPole-v1", "--out"], tmp_path / "out"
    for sign in ("checkpoint.safetensors", ".journal/*"):
        line = [sys.executable, "-c", KILLED_WHILE_WRITING, *words, "out", sign]
        assert subprocess.run(line, cwd=tmp_path, capture_output=True).returncode == -signal.SIGKILL
        assert not list(out.glob("[!.]*"))
    assert main([*words, str(out)]) == 0 and not list(out.rglob(".*"))
    for name in ("student.json", "weights.safetensors"):
        assert (out / name).read_bytes() == (first_run[0] / name).read_bytes()


def test_compiled_code_that_was_cut_short_is_dropped_quietly(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "_CACHE_" not in name}
    line = [sys.executable, "-m", "mimic_jax", "evaluate", FORMAT_1, "MountainCar-v0"]

    def evaluate():
        variables = environment | {"XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.run(line, env=variables, capture_output=True, check=True)

    first, (entry,) = evaluate(), tmp_path.glob("mimic_jax/jit_play-*")
    os.truncate(entry, 100)
    second = evaluate()
    assert second.stdout == first.stdout and b"Warning" not in second.stderr
    assert entry.stat().st_size > 100


def test_a_folder_that_cannot_be_written_is_found_before_the_work(tmp_path, monkeypatch, capsys):
    from mimic_jax.pipeline import teaching

    monkeypatch.setattr(teaching, "train", train := Mock())
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    assert main(["distill", "CartPole-v1", "--out", str(tmp_path / "out")]) == 2
    assert "No space left" in capsys.readouterr().err and not train.called
    assert not contents(tmp_path)
