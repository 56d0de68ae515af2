"""The one list of optional features. Of a feature that is off, a tick imports only the settings."""

from collections.abc import Mapping, Sequence
from importlib import import_module

from crawl_pipeline.features.corpus.settings import CorpusSettings
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.features.monitoring.settings import MonitoringSettings
from crawl_pipeline.features.protocol import Feature, Step
from crawl_pipeline.features.watching.settings import WatchingSettings
from crawl_pipeline.settings import load_usable, read_variables
from crawl_pipeline.settings.groups import CoreSettings, PlanSettings
from crawl_pipeline.support.errors import SettingsError

# Each folder has a `feature.py` with this class, and a group of settings with `is_on`.
_FEATURES = (
    ("corpus", "Corpus", CorpusSettings),
    ("learning", "Learning", LearningSettings),
    ("watching", "Watching", WatchingSettings),
    ("monitoring", "Monitoring", MonitoringSettings),
)


class ForecastSettings(CorpusSettings, LearningSettings):
    """All that `simulate`, `diff` and `import` check, since they touch no service."""


class Settings(WatchingSettings, CoreSettings, ForecastSettings, MonitoringSettings):
    """The settings of the core and of every feature."""


class LearnerSettings(Settings):
    """For recording and showing yields. That needs no Pub/Sub, as a set may have its own queues."""

    sends_jobs = False


def enabled_features(settings: PlanSettings) -> tuple[Feature, ...]:
    return tuple(
        _make(folder, name, settings)
        for folder, name, group in _FEATURES
        if isinstance(settings, group) and group.is_on(settings)  # type: ignore[arg-type]
    )


def all_features(settings: Settings, made: Sequence[Feature] = ()) -> tuple[Feature, ...]:
    """For `doctor` and `explain`, which also show what a feature would find if it were on.

    The instances in `made` are reused, so that they keep what they computed during the run.
    """
    by_name = {type(feature).__name__: feature for feature in made}
    return tuple(
        by_name.get(name) or _make(folder, name, settings) for folder, name, _ in _FEATURES
    )


def report_failure(
    error: Exception | str,
    run_id: str | None = None,
    variables: Mapping[str, object] | None = None,
    *,
    step: Step | None = None,
) -> bool:
    """Tell the features of a failed run. Return whether it was sent anywhere.

    The failure may be a bad setting or a broken `.env`, so this uses whatever can be read.
    """
    if variables is None:
        try:
            variables = read_variables()
        except SettingsError:
            variables = read_variables(env_file=False)
    features = enabled_features(load_usable(Settings, variables)[0])
    outcomes = [feature.report_failure(error, run_id, step) for feature in features]
    return any(outcomes)


def _make(folder: str, name: str, settings: PlanSettings) -> Feature:
    feature: Feature = getattr(import_module(f"{__name__}.{folder}.feature"), name)(settings)
    return feature
