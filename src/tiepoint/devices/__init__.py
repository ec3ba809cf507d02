"""Where work runs: choosing a device, moving arrays, and the runtimes behind them."""
