"""What an operator sees of running workers: logs and metrics."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Operations:
    """An operator's choices. It can be pickled, for a worker in another process."""

    log_format: str = "text"
    log_level: str | None = None
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = None

    def start_logging(self, quiet: bool = False) -> None:
        """Log to standard error. Unless a level was chosen, `quiet` leaves out all but warnings and errors."""
        from cepdb.observe import logs

        logs.start(self.log_format, self.log_level or ("warning" if quiet else "info"))

    def serve_metrics(self, dsn: str) -> None:
        """Serve in the background until the process ends, if a port was chosen. One process does for all."""
        if self.metrics_port is not None:
            from cepdb.observe import metrics

            metrics.serve(dsn, self.metrics_host, self.metrics_port)
