//! How good the advice would have been for runs that have already happened.

mod backtest;
mod spending;

pub use self::{
    backtest::{Backtest, Score, Task},
    spending::{JobPlans, Rate, Spending, Totals, Usage, typical_and_worst},
};
