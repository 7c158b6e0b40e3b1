//! How good the advice would have been for runs that have already happened, and what became of a
//! workload after its size was changed.

mod backtest;
mod breakdown;
mod comparison;
mod rate;
mod spending;

pub use self::{
    backtest::{Backtest, Score, Task, TaskAdvice, introduce_peers},
    breakdown::{Breakdown, TimeSpan},
    comparison::{
        ChangeCost, ChangeStatus, Comparison, Period, Regression, Setup, full_disk_warning,
        slowdown_warning, time_limit_warning,
    },
    rate::{Rate, UnitPrices},
    spending::{JobPlans, Spending, Totals, Usage, typical_and_worst},
};
