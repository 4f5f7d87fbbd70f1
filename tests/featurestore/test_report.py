import base64
import re

from shamba_featurestore.report import Report

HOSTILE = "<script>$\\oops{$</script>"


def test_users_text_stays_text_in_every_block():
    report = Report(HOSTILE, HOSTILE)
    report.heading(HOSTILE)
    report.text(HOSTILE)
    report.warning(HOSTILE)
    report.figures({HOSTILE: HOSTILE})
    report.table([{HOSTILE: HOSTILE}], caption=HOSTILE)
    with report.chart(HOSTILE, x=HOSTILE) as axes:
        axes.plot([0, 1], label=HOSTILE)
    page = report.html()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert 'src="data:image/svg+xml' in page


def test_a_logarithmic_axis_has_plain_numbers():
    report = Report("Counts")
    with report.chart("Counts") as axes:
        axes.semilogy([1, 20_000])
    svg = base64.b64decode(re.search(r'base64,([^"]+)', report.html())[1]).decode()
    assert "10,000" in svg
    assert "mathdefault" not in svg


def test_numbers_are_readable_and_gaps_are_dashes(tmp_path):
    report = Report("Figures")
    report.table([{"count": 12345, "share": 0.12345}, {"share": float("nan")}])
    report.write(tmp_path / "new" / "report.html")
    page = (tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert ">12,345<" in page
    assert ">0.123<" in page
    assert page.count(">\N{EN DASH}<") == 2
