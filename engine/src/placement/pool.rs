//! A list of machine types from which the platform, and not the job, picks one.

use super::packing::price_rank;
use crate::catalog::Machine;

/// Within one family, the price of a vCPU varies with the size by this share through rounding
/// alone.
const SAME_RATE_TOLERANCE: f64 = 0.01;

/// How the platform picks among the types that fit a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Cheapest,
    CheapestPerCpu,
    InOrder,
    /// The platform picks by what is available at the time. snugfit assumes the cheapest type,
    /// which is the best case.
    Unpredictable,
}

#[derive(Clone, Debug)]
pub struct Pool {
    /// The types in the pool. Each comes with the position of the list entry that admits it,
    /// because one entry can admit a whole family.
    pub members: Vec<(usize, Machine)>,
    pub strategy: Strategy,
    /// Whether a type may be added in order to save money. If not, a type is added only when no
    /// member fits.
    pub is_open: bool,
}

impl Pool {
    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.members.iter().map(|(_, machine)| machine)
    }

    /// Returns the type that the platform would pick among those that `fits` accepts.
    pub fn pick(&self, fits: impl Fn(&Machine) -> bool) -> Option<&Machine> {
        let fitting = self
            .members
            .iter()
            .filter(|(_, machine)| fits(machine))
            .map(|(position, machine)| (*position, machine));
        self.preferred(fitting.collect())
    }

    /// Returns whether a job that fits both types would land on `added`, once that type was added
    /// at the end of the list.
    pub fn would_prefer(&self, added: &Machine, member: &Machine) -> bool {
        if added.name == member.name {
            return true;
        }
        self.is_open
            && self.strategy != Strategy::Unpredictable
            && self.preferred(vec![(0, member), (1, added)]) == Some(added)
    }

    /// The strategy ranks the types first. A tie goes to the cheaper type, and then to the smaller.
    fn preferred<'a>(&self, mut fitting: Vec<(usize, &'a Machine)>) -> Option<&'a Machine> {
        let price = |machine: &Machine| price_rank(machine.hourly());
        let rank = |&(position, machine): &(usize, &Machine)| match self.strategy {
            Strategy::Cheapest | Strategy::Unpredictable => 0.0,
            Strategy::CheapestPerCpu => price(machine) / f64::from(machine.cpus),
            Strategy::InOrder => position as f64,
        };
        let tolerance = match self.strategy {
            Strategy::CheapestPerCpu => SAME_RATE_TOLERANCE,
            _ => 0.0,
        };
        let best_rank = fitting.iter().map(rank).min_by(f64::total_cmp)?;
        fitting.retain(|member| rank(member) <= best_rank * (1.0 + tolerance));
        fitting
            .into_iter()
            .map(|(_, machine)| machine)
            .min_by(|a, b| price(a).total_cmp(&price(b)).then(a.usable.cmp(&b.usable)))
    }
}
