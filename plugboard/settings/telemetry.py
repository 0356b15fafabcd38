"""[telemetry]: metrics, traces and the dashboard."""

from plugboard.core.section import Section


class TelemetrySettings(Section):
    pass
