"""The one list of optional features. Of a feature that is off, a tick imports only the settings."""

from crawl_pipeline.features.inspection import Inspector
from crawl_pipeline.features.protocol import FailureReporter, Feature, Step
from crawl_pipeline.features.settings import Settings, forecast_settings
from crawl_pipeline.settings import ENVIRONMENT, Source, load_usable

__all__ = ["Settings", "enabled_features", "forecast_settings", "inspectors", "report_failure"]


def enabled_features(settings: Settings) -> tuple[Feature, ...]:
    features: list[Feature] = []
    if settings.corpus.is_on():
        from crawl_pipeline.features.corpus.feature import Corpus

        features.append(Corpus(settings.corpus))
    if settings.learning.page_intervals == "learnt":
        from crawl_pipeline.features.learning.feature import Learning

        features.append(Learning(settings.learning))
    if settings.watching.is_on():
        from crawl_pipeline.features.watching.feature import Watching

        features.append(Watching(settings.watching))
    if settings.monitoring.is_on():
        from crawl_pipeline.features.monitoring.feature import Monitoring

        features.append(Monitoring(settings.monitoring))
    return tuple(features)


def inspectors(settings: Settings) -> tuple[Inspector, ...]:
    """For `doctor` and `explain`, which also show what a feature would find if it were on."""
    from crawl_pipeline.features.corpus.doctor import CorpusDiagnostics
    from crawl_pipeline.features.learning.diagnostics import LearningDiagnostics
    from crawl_pipeline.features.monitoring.feature import Monitoring
    from crawl_pipeline.features.watching.doctor import WatchingDiagnostics

    return (
        CorpusDiagnostics(settings.corpus),
        LearningDiagnostics(settings.learning),
        WatchingDiagnostics(settings.watching),
        Monitoring(settings.monitoring),
    )


def report_failure(
    error: Exception | str,
    run_id: str | None = None,
    source: Source = ENVIRONMENT,
    *,
    step: Step | None = None,
) -> bool:
    """Tell the features of a failed run. Return whether it was sent anywhere.

    The failure may be a bad setting or a broken `.env`, so this uses whatever can be read.
    """
    settings, _ = load_usable(Settings, source.read_what_it_can())
    reporters = [f for f in enabled_features(settings) if isinstance(f, FailureReporter)]
    outcomes = [reporter.report_failure(error, run_id, step) for reporter in reporters]
    return any(outcomes)
