# shellcheck shell=bash
# Snakemake is real, so this tutorial needs no stand-in.
PATH=$CHECKOUT/target/engines/bin:$PATH
export HOME=$TOP
