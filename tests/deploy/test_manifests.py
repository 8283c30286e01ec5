import subprocess

import yaml

from tests.processes import run
from tests.support import JMLLC, ROOT, clean_environment, cli, free_port, program, serving

KUBERNETES = ROOT / "deploy/kubernetes"


def test_the_dockerfile_passes_hadolint():
    run(program("hadolint"), ROOT / "Dockerfile")


def test_every_manifest_is_applied_and_valid():
    names = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())["resources"]
    assert {path.name for path in KUBERNETES.iterdir()} == {*names, "kustomization.yaml"}
    report = run(program("kubernetes-validate"), "--strict", *names, cwd=KUBERNETES)
    # A kind with no schema is only a warning, so count the resources that were really checked.
    resources = [resource for name in names for resource in yaml.safe_load_all((KUBERNETES / name).read_text())]
    assert report.count("passed for resource") == len(resources), report


def test_probes_and_scrapes_need_no_key_with_the_deployments_settings(pump_store, tmp_path):
    pod = next(yaml.safe_load_all((KUBERNETES / "api.yaml").read_text()))["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    environment = {variable["name"]: variable.get("value", "secret") for variable in container["env"]}
    environment["JMLLC_FEEDBACK"] = str(tmp_path / "feedback.db")
    probes = [container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "readiness", "liveness")]
    with serving(pump_store, **environment) as server:
        for path in [*probes, "/metrics"]:
            assert server.client.get(path).status_code == 200
        assert server.client.get("/model").status_code == 401


def test_no_manifest_is_of_a_kind_whose_template_cannot_be_applied_again():
    kinds = {one["kind"] for path in KUBERNETES.iterdir() for one in yaml.safe_load_all(path.read_text())}
    assert "CronJob" in kinds
    assert not kinds & {"Job", "Pod"}


def test_the_cronjob_learns_from_the_deployments_database(tmp_path, monkeypatch):
    api, job = (
        next(yaml.safe_load_all((KUBERNETES / name).read_text()))["spec"] for name in ("api.yaml", "train.yaml")
    )
    (server,), (trainer,) = (spec["template"]["spec"]["containers"] for spec in (api, job["jobTemplate"]["spec"]))
    (database,) = trainer["env"]
    assert database in server["env"]
    assert not job.get("suspend")
    (tmp_path / "feedback.db").touch()
    monkeypatch.setenv(database["name"], str(tmp_path / "feedback.db"))
    assert "no corrections" in cli(*trainer["args"], "--store", tmp_path / "store").err
    assert "Nothing to do" in cli(*trainer["args"], "--store", tmp_path / "store").err


def test_the_trainer_shares_the_deployments_database_and_store(tmp_path):
    api, learn = (
        next(yaml.safe_load_all((KUBERNETES / name).read_text()))["spec"] for name in ("api.yaml", "learn.yaml")
    )
    served, trained = (spec["template"]["spec"] for spec in (api, learn))
    (server,), (trainer,) = served["containers"], trained["containers"]
    theirs = {variable["name"]: variable.get("valueFrom") for variable in server["env"]}
    (own,) = trainer["env"]
    assert own["valueFrom"]["secretKeyRef"].items() <= theirs[own["name"]]["secretKeyRef"].items()
    assert served["volumes"][0] == trained["volumes"][0]
    assert (learn["replicas"], learn["strategy"]["type"]) == (1, "Recreate")
    outcome = cli(*trainer["args"], "--once", "--feedback", tmp_path / "feedback.db", "--store", tmp_path / "store")
    assert "is promoted" in outcome.err


def test_the_cronjob_tries_again_after_a_passing_failure(tmp_path):
    job = next(yaml.safe_load_all((KUBERNETES / "train.yaml").read_text()))["spec"]["jobTemplate"]["spec"]
    (rule,), (trainer,) = job["podFailurePolicy"]["rules"], job["template"]["spec"]["containers"]
    command, absent = [*trainer["args"], "--store", tmp_path], f"127.0.0.1:{free_port()}"
    cli(*command, "--feedback", f"postgresql://me@{absent}/tags", code=75)
    download = [*JMLLC, *command, ROOT / "examples/tickets.csv", "--labels", "tags", "--encoder", "some/encoder"]
    offline = clean_environment(HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "cache"))
    assert subprocess.run(download, env=offline, capture_output=True).returncode == 75
    assert 75 not in rule["onExitCodes"]["values"]
