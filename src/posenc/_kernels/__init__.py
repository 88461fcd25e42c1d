"""The phase engine: sin and cos of position × frequency, reduced modulo one turn exactly."""
