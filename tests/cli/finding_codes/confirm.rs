//! These cases cover the findings of `--confirm`.

use crate::confirm::{FAILS_BELOW_300_MIB, FAILS_UNDER_ANY_LIMIT, Host};

cases! {
    confirmed: note, "the command succeeded under 400 MiB and 1 CPU",
        Host::new().confirm("--memory 400MiB", "true").json();
    not_confirmed: warning, "no limit on memory and CPUs can be set",
        Host::with_systemd("exit 1").confirm("", "true").json();
    trial_harmed: warning, "under 200 MiB and 1 CPU, the command failed with exit code 1",
        Host::new().confirm("--memory 200MiB", FAILS_BELOW_300_MIB).json();
    no_size_passed: error, "none of the 4 trials passed",
        Host::new().confirm("--memory 100MiB", FAILS_UNDER_ANY_LIMIT).json();
}
