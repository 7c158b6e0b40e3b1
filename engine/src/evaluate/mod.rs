//! How good the advice would have been for runs that have already happened, and what became of a
//! workload after its size was changed.

mod backtest;
mod comparison;
mod spending;

pub use self::{
    backtest::{Backtest, Score, Task, TaskAdvice, introduce_peers},
    comparison::{
        ChangeCost, ChangeStatus, Comparison, Period, Regression, Setup, slowdown_warning,
        time_limit_warning,
    },
    spending::{JobPlans, Rate, Spending, Totals, Usage, typical_and_worst},
};
