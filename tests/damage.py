"""Where to damage a JSON document."""


def random_place(holder, rng, stop):
    """A container within `holder`, and a key of it. Each level is the last with chance `stop`."""
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not isinstance(holder[key], dict | list) or not holder[key] or rng.random() < stop:
            return holder, key
        holder = holder[key]
