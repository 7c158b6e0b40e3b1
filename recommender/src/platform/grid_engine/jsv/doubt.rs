//! The reasons for which the verifier leaves a job as it is.

/// Each message completes the sentence "snugfit left the job as it is, because".
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Doubt {
    #[error("it cannot read a part of the submission, or the job requests no resources")]
    Unreadable,
    #[error("the job has no name or does not come from qsub")]
    Unnamed,
    #[error(
        "its snapshot is missing, damaged or from a later release; run `recommend jsv --refresh`"
    )]
    NoSnapshot,
    #[error("its snapshot is too old; run `recommend jsv --refresh`")]
    OldSnapshot,
    #[error(
        "its snapshot has no size for this user and job name. That takes three separate jobs \
         that succeeded, and no failure that is not settled"
    )]
    TooLittleHistory,
    #[error("it cannot tell how much memory the job requests in all at this site")]
    UnknownTotal,
    #[error("the job requests more memory or slots than any past run did")]
    LargerThanPastRuns,
    #[error("the past runs do not support another request")]
    NothingToChange,
    #[error("it did not find the answer in time")]
    TooSlow,
}
