import datapipe as dp


def whole(path):
    return dp.Positions.concatenate(dp.read(path))


class Interrupted(Exception):
    pass


def stop_after(count):
    """For `progress=`: it interrupts a run once so many positions are done."""
    done = []

    def progress(further):
        done.append(further)
        if sum(done) >= count:
            raise Interrupted

    return progress
