"""Synthetic output, in the form of rocAL's training example."""

import argparse
import json
import os
import sys

import rocal_pybind

parser = argparse.ArgumentParser()
for option in "data", "-a", "--batch-size", "--epochs", "--seed":
    parser.add_argument(option)
for option in "--rocal-gpu", "--calculate-ips":
    parser.add_argument(option, action="store_true")
arguments = parser.parse_args()
behaviour = rocal_pybind.RPP | json.loads(os.getenv("BEHAVE", "{}"))
assert os.listdir(arguments.data), "there is no data set"

device = behaviour.get("device", "gpu") if arguments.rocal_gpu else "cpu"
print(f'rocal "{device}" variant')

if arguments.calculate_ips:
    print("Avg epoch Dataloader time: ", behaviour["loader"])
    print("Average Images per second: ", 900)
    sys.exit()

epochs = int(arguments.epochs)
for epoch in range(epochs):
    # A bad loss shows in only one epoch, and the accuracy reaches its final value only in the last.
    mean_loss = float(behaviour.get("loss", 3)) if epoch == 1 else 3
    accuracy = behaviour["top1"] if epoch == epochs - 1 else 5 * epoch
    print(f"Epoch: [{epoch}][ 1/50]\tTime  0.2 ( 0.2)\tLoss {2.9:.4e} ({mean_loss:.4e})\tAcc@1  99.00 ( 99.00)")
    print(f"Test: [1/5]\tTime  0.1 ( 0.1)\tLoss {3.2:.4e} ({3.1:.4e})\tAcc@1  98.00 ( 98.00)")
    print(f" *   Acc@1 {accuracy:.3f} Acc@5 70.000")
