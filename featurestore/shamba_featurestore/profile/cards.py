"""Put a profile together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from shamba_featurestore.channels import Channel
from shamba_featurestore.days import Days, read_days
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.profile import sections
from shamba_featurestore.profile.checks import Failure, failed_checks
from shamba_featurestore.profile.digest import digest
from shamba_featurestore.report import Report
from shamba_featurestore.snapshots import Snapshot
from shamba_featurestore.snapshots.pulls import device_groups
from shamba_featurestore.store import Store
from shamba_featurestore.windows import catalogue


@dataclass(frozen=True)
class Profile:
    """The page, and every failed check: the page lists only the worst."""

    report: Report
    failures: list[Failure]


def profile_snapshot(snapshot: Snapshot) -> Profile:
    manifest = snapshot.manifest
    title = f"Snapshot {manifest.name}" if manifest.name else "Snapshot"
    subtitle = (
        f"As known at {manifest.as_of:%d %B %Y, %H:%M %Z}. Content hash {manifest.hash[:12]}."
    )
    labels = snapshot.labels()["label"].to_pylist()
    return _profile(
        Report(title, subtitle),
        snapshot.batches(),
        manifest.layout.channels,
        {feature.name: feature.unit for feature in manifest.layout.features},
        manifest.layout.min_coverage,
        simulated=manifest.simulated,
        figures={"labels": len(labels), "defaults": sum(labels)},
    )


def profile_device(store: Store, device: str) -> Profile:
    store.require_home()
    return _as_stored(store, f"Device {device}", [read_days(store, devices=[device])])


def profile_fleet(store: Store) -> Profile:
    store.require_home()
    groups = device_groups(store, store.cut_off())
    return _as_stored(store, "The fleet", (read_days(store, devices=some) for some in groups))


def _as_stored(store: Store, title: str, batches: Iterable[Days]) -> Profile:
    return _profile(
        Report(title, f"As known on {store.today():%d %B %Y}."),
        batches,
        store.settings.channels,
        {feature.name: feature.unit for feature in catalogue(store.settings)},
        store.settings.min_coverage,
        simulated=store.simulated,
        figures={},
    )


def _profile(
    report: Report,
    batches: Iterable[Days],
    channels: Mapping[str, Channel],
    units: Mapping[str, str],
    min_coverage: float,
    *,
    simulated: bool,
    figures: Mapping[str, object],
) -> Profile:
    summary = digest(batches, list(channels))
    if summary is None:
        raise ShambaError(
            f"{report.title} has no closed days to describe. Check the name, or import readings."
        )
    failures = failed_checks(summary, channels)
    if simulated:
        report.warning("This is simulated data. It says nothing about real farms or borrowers.")
    days = summary.days
    report.figures(
        {
            "devices": days["device"].nunique(),
            "device-days": len(days),
            "from": f"{days['day'].min():%d %b %Y}",
            "through": f"{days['day'].max():%d %b %Y}",
            "with enough coverage": f"{(days['coverage'] >= min_coverage).mean():.0%}",
            **figures,
            "failed checks": len(failures),
        }
    )
    sections.add_checks(report, failures)
    sections.add_coverage(report, summary, min_coverage)
    if days["device"].nunique() == 1:
        sections.add_calendar(report, summary, channels)
    sections.add_channels(report, summary, channels)
    sections.add_features(report, summary, units)
    return Profile(report, failures)
