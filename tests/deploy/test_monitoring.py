import json
import math
import re
import shutil

import httpx
import pytest
import yaml

from jmllc import load
from tests.processes import run, running
from tests.support import ROOT, eventually, free_port, program, serving

PROMETHEUS, GRAFANA = ROOT / "deploy/prometheus", ROOT / "deploy/grafana"
PANELS = json.loads((GRAFANA / "dashboards/jmllc.json").read_text())["panels"]
RULES = [rule for group in yaml.safe_load((PROMETHEUS / "rules.yml").read_text())["groups"] for rule in group["rules"]]


def test_promtool_accepts_the_configuration_and_the_rules_pass_their_tests():
    run(program("promtool"), "check", "config", PROMETHEUS / "prometheus.yml")
    run(program("promtool"), "test", "rules", PROMETHEUS / "rules.test.yml")


def test_every_alert_is_tested_both_firing_and_quiet():
    cases = yaml.safe_load((PROMETHEUS / "rules.test.yml").read_text())["tests"]
    tested = {(check["alertname"], bool(check["exp_alerts"])) for case in cases for check in case["alert_rule_test"]}
    assert tested == {(rule["alert"], firing) for rule in RULES if "alert" in rule for firing in (True, False)}


def test_every_panel_uses_the_provisioned_data_source():
    (source,) = yaml.safe_load((GRAFANA / "provisioning/datasources/prometheus.yml").read_text())["datasources"]
    assert {panel["datasource"]["uid"] for panel in PANELS} == {source["uid"]}


@pytest.mark.parametrize("models", [[None], ["one", "two"]], ids=["one store", "several"])
def test_every_dashboard_query_returns_data_from_a_real_scrape(models, pump_store, tmp_path):
    for name in filter(None, models):
        shutil.copytree(pump_store, tmp_path / "stores" / name)
    stores = ["--stores", tmp_path / "stores"] if any(models) else []
    prometheus, address = program("prometheus"), f"127.0.0.1:{free_port()}"
    config = shutil.copytree(PROMETHEUS, tmp_path / "config") / "prometheus.yml"
    options = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'data'}", f"--web.listen-address={address}"]
    body = {"instances": [load(pump_store).schema.example()], "precision": 0.8}
    with serving(pump_store, *stores) as server, httpx.Client(base_url=f"http://{address}", trust_env=False) as client:
        config.write_text(config.read_text().replace("api:8000", f"127.0.0.1:{server.port}").replace("15s", "1s"))

        def rows(query):
            query = query.replace("$__rate_interval", "1m").replace("$model", ".*")
            response = client.get("/api/v1/query", params={"query": query})
            assert response.status_code in (200, 503), response.text  # 503 while it starts
            return response.json()["data"]["result"] if response.is_success else []

        def values(query):
            return [float(row["value"][1]) for row in rows(query)]

        def traffic_is_seen():
            for name in models:
                server.client.post(f"/models/{name}/predict" if name else "/predict", json=body).raise_for_status()
            return len(values('rate(jmllc_requests_total{route="/predict"}[1m]) > 0')) == len(models)

        with running(prometheus, *options):
            eventually(traffic_is_seen)
            assert values('up{job="jmllc"}') == [1]
            for query in (target["expr"] for panel in PANELS for target in panel["targets"]):
                assert {math.isfinite(value) for value in values(query)} == {True}, query
                assert {row["metric"].get("model") for row in rows(query)} >= set(models), query
            for name in {name for rule in RULES for name in re.findall(r"jmllc_\w+", rule["expr"])}:
                assert values(name), f"an alert uses {name}, which the service does not export"
