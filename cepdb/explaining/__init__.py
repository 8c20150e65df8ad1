"""Running rules over stored events while changing nothing: `backtest` and `why`."""
