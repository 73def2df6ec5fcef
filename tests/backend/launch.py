"""Runs a module as `python -m` does, with the CPU cut into two devices and workers on loopback."""

import functools
import os
import runpy
import sys

if os.environ["KERAS_BACKEND"] == "jax":
    import jax
    from jaxlib import _jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_disable_most_optimizations", True)  # Compiling is most of the time.
    # Gloo would listen on whatever address the machine's name has.
    _jax.make_gloo_tcp_collectives = functools.partial(
        _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
    )
else:
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
