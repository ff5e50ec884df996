"""From mixtures or residuals to sets that keep a level: answers, calibration and metrics. No I/O."""
