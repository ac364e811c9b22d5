"""Stream the bundled sample as a training loop would, and say what came."""

import datapipe as dp

stream = dp.Stream(dp.sample_path(), batch_size=16384, features="HalfKAv2_hm")
with stream.open(epochs=3) as batches:
    for step, batch in enumerate(batches, 1):
        if step == 1:
            print(f"A batch has features of shape {batch.white.shape} for each side. Its first position:")
            print(f"  {batch.positions[0].fens()[0]}  score {batch.score[0]:+.0f}  result {batch.result[0]:+.0f}")
    report = batches.report()

print(
    f"Three epochs gave {step} batches: {report['delivered']:,} rows from {report['read']:,} positions read, "
    f"at a distance of {report['distance']:.4f} from the target.\n"
)
