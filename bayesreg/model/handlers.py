"""Running a user's NumPyro code: from several threads, and with errors that say what to change."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import jax

# NumPyro has one stack of handlers for all threads, so whoever runs a program holds this.
HANDLER_LOCK = threading.RLock()
# By some words of JAX's own error.
_ADVICE = {
    "string indexing": "asks X for a name, but gets a data frame as a matrix; pass dict(X) instead",
    "Indexer must have integer": "indexes with floats; use .astype(int), or pass a dict with whole numbers",
}


@contextmanager
def written_in_jax() -> Iterator[None]:
    """Turns JAX's errors from the usual slips into advice."""
    errors = jax.errors
    try:
        yield
    except (
        errors.TracerArrayConversionError,
        errors.TracerIntegerConversionError,
        errors.ConcretizationTypeError,
        errors.NonConcreteBooleanIndexError,
    ) as error:
        raise TypeError(
            "the NumPyro model must treat X and y with jax.numpy alone: jnp.where for an if or a boolean "
            "index, and jnp.exp for np.exp. Count things such as groups outside the model, not from X"
        ) from error
    except TypeError as error:
        advice = next((advice for sign, advice in _ADVICE.items() if sign in str(error)), None)
        if advice is None:
            raise
        raise TypeError(f"the NumPyro model {advice}") from error
