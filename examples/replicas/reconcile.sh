#!/bin/sh
# Put the real work here. BELFRY_WINDOW is the same on every replica and in every
# attempt, so it can serve as the key that makes the work safe to repeat.
set -eu
echo "reconciled the accounts up to $BELFRY_WINDOW"
