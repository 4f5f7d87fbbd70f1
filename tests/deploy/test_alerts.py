"""The alert rules, evaluated by Prometheus's own tool."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.compose import DEPLOY, prepared

RULES_FILE = DEPLOY / "prometheus/alerts.yml"
RULES = [
    rule for group in yaml.safe_load(RULES_FILE.read_text())["groups"] for rule in group["rules"]
]

# Each series as a first value and its rise in a minute.
HEALTHY = {
    "up": (1, 0),
    "process_start_time_seconds": (1000, 0),
    'shamba_part_ready{part="intake"}': (1, 0),
    "shamba_home_readable": (1, 0),
    'shamba_part_lag_seconds{part="windows"}': (30, 0),
    'shamba_log_entries_total{level="error"}': (3, 0),
    'shamba_table_age_seconds{table="readings"}': (3500, 0),
    'shamba_table_age_seconds{table="scores"}': (80_000, 0),
    'shamba_gateways{state="heard"}': (85, 0),
    'shamba_gateways{state="silent"}': (15, 0),
    'shamba_gateways{state="never_seen"}': (500, 0),
    'shamba_gateway_readings{state="lost"}': (400, 0),
    "shamba_intake_delay_seconds_sum": (0, 60),
    "shamba_intake_delay_seconds_count": (0, 300),
    'shamba_intake_readings_total{outcome="stored"}': (0, 1000),
    'shamba_intake_readings_total{outcome="rejected"}': (0, 40),
    "shamba_intake_messages_total": (0, 100),
    "shamba_intake_refused_messages_total": (0, 1),
    "shamba_bridge_waiting_messages": (20, 0),
    "shamba_kafka_lag_messages": (500, 0),
    'shamba_scores{status="ok"}': (85, 0),
    'shamba_scores{status="stale"}': (15, 0),
    'shamba_scores{status="no_model"}': (0, 0),
    "shamba_disk_free_bytes": (200, 0),
    "shamba_disk_size_bytes": (1000, 0),
    "shamba_backup_age_seconds": (80_000, 0),
}
TROUBLES = [
    ("ShambaDown", "up", (0, 0)),
    ("ShambaRestarting", "process_start_time_seconds", (1000, 60)),
    ("ShambaNotReady", 'shamba_part_ready{part="intake"}', (0, 0)),
    ("ShambaHomeUnreadable", "shamba_home_readable", (0, 0)),
    ("ShambaPartBehind", 'shamba_part_lag_seconds{part="windows"}', (0, 60)),
    ("ShambaErrorsLogged", 'shamba_log_entries_total{level="error"}', (0, 1)),
    ("ShambaNoReadings", 'shamba_table_age_seconds{table="readings"}', (7200, 60)),
    ("ShambaIntakeSlow", "shamba_intake_delay_seconds_sum", (0, 12_000)),
    ("ShambaManyRejects", 'shamba_intake_readings_total{outcome="rejected"}', (0, 70)),
    ("ShambaManyRejects", "shamba_intake_refused_messages_total", (0, 7)),
    ("ShambaNoWorker", "shamba_kafka_lag_messages", None),
    ("ShambaKafkaBacklog", "shamba_kafka_lag_messages", (0, 1000)),
    ("ShambaBridgeBlocked", "shamba_bridge_waiting_messages", (0, 100)),
    ("ShambaGatewaysSilent", 'shamba_gateways{state="silent"}', (25, 0)),
    ("ShambaReadingsLost", 'shamba_gateway_readings{state="lost"}', (400, 1)),
    ("ShambaScoresNotUpdated", 'shamba_table_age_seconds{table="scores"}', (90_000, 60)),
    ("ShambaScoresStale", 'shamba_scores{status="stale"}', (25, 0)),
    ("ShambaNoModel", 'shamba_scores{status="no_model"}', (3, 0)),
    ("ShambaDiskFilling", "shamba_disk_free_bytes", (90, 0)),
    ("ShambaBackupOld", "shamba_backup_age_seconds", (95_000, 60)),
]


def promtool(*arguments):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed: it comes with Prometheus")
    ran = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def case(series, *alerts):
    """After 70 minutes of these series, exactly these alerts fire."""
    given = [
        {
            "series": f"{name}{{{labels.replace('}', ',')}job='shamba'}}",
            "values": "{}+{}x70".format(*course),
        }
        for (name, _, labels), course in ((s.partition("{"), c) for s, c in series.items() if c)
    ]
    firing = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "70m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts],
    }
    return {"interval": "1m", "input_series": given, "promql_expr_test": [firing]}


def test_each_trouble_raises_its_own_alert_and_health_raises_none(tmp_path):
    assert {alert for alert, *_ in TROUBLES} == {rule["alert"] for rule in RULES}
    cases = [case(HEALTHY), *(case(HEALTHY | {s: course}, alert) for alert, s, course in TROUBLES)]
    file = tmp_path / "cases.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(RULES_FILE)], "tests": cases}))
    promtool("test", "rules", file)


def test_prometheus_accepts_the_files_that_compose_mounts(tmp_path):
    folder = prepared(tmp_path)
    for file in (RULES_FILE, folder / "home/metrics.token"):
        shutil.copy(file, folder)
    promtool("check", "config", folder / "prometheus.yml")


def test_the_manual_says_what_to_do_about_each_alert():
    rows = re.findall(r"^\| `(Shamba\w+)` \|", (DEPLOY.parent / "docs/alerts.md").read_text(), re.M)
    assert rows == [rule["alert"] for rule in RULES]
