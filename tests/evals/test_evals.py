"""Evals through HTTP, the client and the command line, with real processes."""

import csv
import io
import json

import pytest
from click.testing import CliRunner

from harness import eventually
from taskhand import Client
from taskhand._cli.remote.eval import eval as eval_command
from taskhand._core.evals import statistics
from taskhand.testing import Gate, call, http_error, say

from .conftest import KEY, answer

FILE = "text,category\n" + "".join(f"{word},{word.upper()}\n" for word in "abcdefghij")


def submit(stack, file=FILE, headers=None, **query):
    return stack.http.post("/v1/evals", content=file, params=query, headers=headers)


def ended(stack, id):
    eventually(lambda: stack.get(f"/v1/batches/{id}")["status"] != "running")
    return stack.get(f"/v1/evals/{id}")


def run(stack, file=FILE, **query):
    response = submit(stack, file, **query)
    assert response.status_code == 202, response.text
    return ended(stack, response.json()["id"])


def test_two_models_are_compared_on_the_same_rows(stack):
    report = run(stack, agent="typed", model=["default", "cheap"], expect="category")
    good, cheap = report["variants"]
    assert (report["status"], report["total"], good["score"], cheap["score"]) == ("finished", 10, 1, 0.2)
    assert cheap["interval"] == pytest.approx([0.05668, 0.50984], abs=1e-5)
    assert (good["cost_usd"], cheap["cost_usd"], cheap["model"]) == (0.1, 0.01, "cheap")
    [pair] = report["comparisons"]
    assert [pair[key] for key in ("a", "b", "better", "worse", "test")] == [0, 1, 0, 8, "mcnemar"]
    assert pair["p_value"] == 2 / 2**8
    assert report["summary"][-1] == (
        "typed on default did better than typed on cheap on 8 rows and worse on 0. "
        "Its lead of 80.0 points is unlikely to be chance (p = 0.0078)."
    )
    first = report["disagreements"][0]
    assert (report["disagreeing_rows"], first["row"], first["input"], first["expected"]) == (8, 2, "a", "A")
    for one, output in zip(first["answers"], ["a", "other"], strict=True):
        job = stack.job({"id": one["job_id"]})
        assert one["output"] == job["output"]["category"] == output
        assert job["agent_version"] == good["agent_version"]
    rows = list(csv.DictReader(io.StringIO(stack.http.get(f"/v1/evals/{report['id']}/results").text[1:])))
    shown = [[row[key] for key in ("text", "output.category", "eval.label", "eval.score")] for row in rows]
    assert (len(rows), shown[1]) == (20, ["a", "other", "typed on cheap", "0.0"])
    assert stack.list("/v1/evals")[0]["id"] == report["id"]


def test_repeats_are_not_more_rows_and_show_how_an_agent_differs_from_itself(stack):
    file = "text,category\na,a\nb,a\nc,a\nj,j\n"
    report = run(stack, file, agent="echo", model=["default", "cheap"], expect="category", repeat=5)
    assert report["variants"][0]["interval"] == pytest.approx(statistics.interval([1, 0, 0, 1]))
    assert (report["comparisons"][0]["worse"], report["comparisons"][0]["p_value"]) == (1, 1)
    assert "could be chance" in report["summary"][-1]
    confusions = [
        (one["expected"], one["output"], one["count"]) for one in report["variants"][1]["confusions"]
    ]
    assert confusions == [("a", "other", 3)]

    stack.model.reset(["a", "b", "a"])
    [variant] = run(stack, "text,category\na,a\n", agent="echo", expect="category", repeat=3)["variants"]
    assert (variant["score"], variant["rows"], variant["unsteady"]) == (pytest.approx(2 / 3), 1, 1)


def test_a_failed_job_scores_nothing_and_is_counted(stack):
    stack.model.script = lambda request: http_error(400) if '"a"' in request.user_text else answer(request)
    report = run(stack, agent="echo", expect="category")
    [variant], [failure] = report["variants"], report["failures"]
    assert (variant["score"], variant["failed"], variant["rows"], failure["row"]) == (0.9, 1, 10, 2)
    stack.model.script = answer
    stack.post(f"/v1/batches/{report['id']}/retry")
    [variant] = ended(stack, report["id"])["variants"]
    assert (variant["score"], variant["failed"], variant["cost_usd"]) == (1, 0, 0.1)


def test_no_agent_sees_the_expected_values_or_learns_from_another_row(stack):
    def learner(request):
        if request.round == 0:
            return call("remember", content="parcel LEARNT") + call("look")
        return call("recall", query="parcel") if request.round == 1 else say("parcel ANSWERED")

    stack.model.script = learner
    stack.post("/v1/agents/learner/memory", {"content": "parcel TAUGHT"})
    file = '{"text": "parcel", "Right Answer": "SECRET"}\n{"text": "parcel", "Right Answer": "SECRET"}\n'
    for _ in range(2):
        run(stack, file, agent="learner", expect="right answer")
    stack.run("learner", "parcel")
    *of_evals, last = [json.dumps(one.messages) for one in stack.model.requests if one.round == 2]
    assert len(of_evals) == 4
    for seen in [*of_evals, last]:
        assert "TAUGHT" in seen
        assert "SECRET" not in seen
        assert "ANSWERED" not in seen
        assert seen.count("LEARNT") == 2  # its own call, and its own entry


def test_several_columns_must_all_match_and_numbers_are_read_as_the_file_writes_them(stack):
    file = "text;category;sum\na;a;1.234,50\nb;b;7\nc;x;1.234,5\nd;;\n"
    query = {"agent": "typed", "expect": ["category", "sum:amount"], "decimal": "comma"}
    assert "row 5" in submit(stack, file, **query).json()["detail"]
    report = run(stack, file, **query, skip_bad_rows=True)
    assert (report["total"], report["skipped"], report["variants"][0]["score"]) == (
        4,
        1,
        pytest.approx(1 / 3),
    )


def test_a_scorer_that_fails_is_shown_and_is_retried_without_paying_again(stack):
    file = "text,category\nab,abcd\nboom,boom\nseven,seven\n"
    report = run(stack, file, agent="echo", expect="category", scorer="length")
    [variant] = report["variants"]
    assert [variant[key] for key in ("score", "rows", "unscored", "failed")] == [0.5, 1, 2, 0]
    loud, seven = report["failures"]
    assert (loud["score"], loud["error"]["code"]) == (None, "scorer_failed")
    assert "too loud" in loud["error"]["message"]
    assert "from 0 to 1, not 7" in seven["error"]["message"]
    assert "too loud" in stack.steps({"id": loud["job_id"]})[0]["error"]["message"]
    assert "The scorer failed on 2 answers" in " ".join(report["summary"])
    (stack.folder / "mended").touch()
    stack.post(f"/v1/batches/{report['id']}/retry")
    [variant] = ended(stack, report["id"])["variants"]
    assert [variant[key] for key in ("score", "unscored", "cost_usd")] == [0.75, 1, 0.03]
    assert len(stack.model.requests) == 3


def test_a_scorer_that_always_fails_pauses_the_eval_only_once(stack):
    report = run(
        stack, "text,category\n" + "seven,x\n" * 21, agent="echo", expect="category", scorer="length"
    )
    assert report["batch"]["pause_reason"]["code"] == "failures"
    stack.post(f"/v1/batches/{report['id']}/resume")
    report = ended(stack, report["id"])
    [variant] = report["variants"]
    assert (report["status"], variant["score"], variant["unscored"]) == ("finished", None, 21)


def test_a_judge_scores_within_the_budget_and_its_cost_is_apart(stack):
    def script(request):
        if "Judge" not in request.system:
            return answer(request)
        case = json.loads(request.user_text)
        assert case == {"input": {"text": case["output"]}, "output": case["output"], "expected": "yes"}
        return say({"reason": "Half.", "score": 0.5}).with_usage(1, 5)

    stack.model.script = script
    file = "text,category\n" + "".join(f"{word},yes\n" for word in "abcd")
    query = {"agent": "echo", "expect": "category", "judge": "judge", "attach": True}
    paused = run(stack, file, **query, budget_usd=0.045)
    assert paused["batch"]["pause_reason"]["code"] == "budget_exceeded"
    assert paused["batch"]["spent_usd"] <= 0.045
    report = run(stack, file, **query, budget_usd=1)
    [variant] = report["variants"]
    assert (report["id"], len(stack.model.requests)) == (paused["id"], 8)
    assert (variant["score"], variant["cost_usd"], report["judge_cost_usd"]) == (0.5, 0.04, 0.02)
    assert "model-judged" in report["summary"][0]
    with Client(stack.url, api_key=KEY) as client:
        row, *_ = client.batches.results(report["id"])
    assert [row[key] for key in ("output", "score", "reason", "cost_usd")] == ["a", 0.5, "Half.", 0.01]
    assert stack.job({"id": row["job_id"]})["agent"] == "echo"


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"expect": None}, "`expect`"),
        ({"expect": "categry:category"}, 'Did you mean "category"'),
        ({"expect": "category:kind"}, 'no field "kind"'),
        ({"expect": "text"}, "see what is expected"),
        ({"agent": "echo", "column": "Category"}, "see what is expected"),
        ({"expect": "label", "file": "text,label\na,b\n"}, "as in label:category"),
        ({"agent": "echo", "file": "category\na\n"}, "only the expected values"),
        ({"scorer": "lenght"}, 'Did you mean "length"'),
        ({"scorer": "length", "judge": "judge"}, "not both"),
        ({"judge": "typed"}, "do not fit the input"),
        ({"agent": ["echo", "echo"]}, "`repeat`"),
        ({"agent": "echo@000000000000"}, "no version"),
        ({"agent": ["echo", "typed"], "model": list("abcdef")}, "12 variants"),
    ],
)
def test_what_could_not_be_scored_is_refused_before_anything_is_paid_for(stack, query, said):
    query = {"agent": "typed", "expect": "category"} | query
    response = submit(stack, **{name: value for name, value in query.items() if value})
    assert response.status_code in (404, 422)
    assert said in response.json()["detail"]
    assert not stack.model.requests


def test_a_key_needs_every_agent_of_an_eval(stack):
    report = run(stack, "text,category\na,a\n", agent=["echo", "typed"], expect="category")
    key = stack.post("/v1/keys", {"name": "echo-only", "scopes": ["submit", "read"], "agents": ["echo"]})
    headers = {"Authorization": f"Bearer {key['key']}"}
    assert submit(stack, headers=headers, agent="echo", judge="judge").status_code == 403
    for path in ("evals/{}", "evals/{}/results", "batches/{}/results"):
        assert stack.http.get("/v1/" + path.format(report["id"]), headers=headers).status_code == 403


def test_an_eval_and_its_scoring_are_its_tenants(stack):
    stack.http.put("/v1/tenants/ours", json={}).raise_for_status()
    stack.http.put("/v1/tenants/theirs", json={}).raise_for_status()
    ours, theirs = ({"Taskhand-Tenant": name} for name in ("ours", "theirs"))
    query = {"agent": "echo", "expect": "category", "scorer": "length", "attach": True}
    report = run(stack, "text,category\nseven,x\n", headers=ours, **query)
    assert report["batch"]["tenant"] == stack.job({"id": report["failures"][0]["job_id"]})["tenant"] == "ours"
    for path in (f"/v1/evals/{report['id']}", f"/v1/evals/{report['id']}/results"):
        assert [stack.http.get(path, headers=one).status_code for one in (ours, theirs)] == [200, 404]
    assert stack.http.get("/v1/evals", headers=theirs).json()["data"] == []
    assert run(stack, "text,category\nseven,x\n", headers=theirs, **query)["id"] != report["id"]


def test_the_command_sets_the_exit_status_and_attaches(stack, tmp_path):
    (file := tmp_path / "rows.csv").write_text(FILE)
    version = stack.run("echo", "a")["agent_version"]

    def command(*more):
        given = [f"echo@{version}", str(file), "--expect", "category", "--model", "cheap", *map(str, more)]
        return CliRunner().invoke(eval_command, given, env=stack.env)

    passed = command("--min-score", 0.2, "--json", "--out", tmp_path / "out.jsonl")
    assert (passed.exit_code, json.loads(passed.stdout)["variants"][0]["score"]) == (0, 0.2)
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 10
    below = command("--min-score", 0.21)
    assert (below.exit_code, len(stack.model.requests)) == (1, 11)
    assert "below --min-score 0.21" in below.stderr
    assert "Commonest confusions" in below.stdout
    assert command("--new", "--budget", 0.002).exit_code == 3


def test_a_cancelled_job_lets_no_eval_pass(stack, tmp_path):
    (file := tmp_path / "rows.csv").write_text("text,category\ncancel,cancel\n")
    gate = Gate()
    stack.model.script = lambda request: answer(request).held(gate)
    id = submit(stack, file.read_text(), agent="echo", expect="category").json()["id"]
    gate.wait()
    [job] = stack.list("/v1/jobs", batch_id=id)
    stack.post(f"/v1/jobs/{job['id']}/cancel")
    gate.release()
    given = ["echo", str(file), "--expect", "category", "--min-score", "0.5"]
    result = CliRunner().invoke(eval_command, given, env=stack.env)
    assert (result.exit_code, "for being cancelled: 1 run." in result.stdout) == (1, True)
