//! A list of types from which the platform, not the job, picks the machine.

use crate::catalog::Machine;

/// A family's price per vCPU varies by this much with size, through rounding alone.
const SAME_RATE: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    Cheapest,
    CheapestPerCpu,
    InOrder,
    /// It goes by what is available at the time. The cheapest is the best case.
    Unpredictable,
}

#[derive(Clone, Debug)]
pub(crate) struct Pool {
    /// Each with the place in the list of the entry that lets it in.
    pub(crate) members: Vec<(usize, Machine)>,
    pub(crate) strategy: Strategy,
    /// A type may be added to save money, and not only because nothing else fits.
    pub(crate) is_open: bool,
}

impl Pool {
    pub(crate) fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.members.iter().map(|(_, machine)| machine)
    }

    pub(crate) fn pick(&self, fits: impl Fn(&Machine) -> bool) -> Option<&Machine> {
        let members = self
            .members
            .iter()
            .map(|(place, machine)| (*place, machine));
        self.first_of(members.filter(|(_, machine)| fits(machine)).collect())
    }

    /// Whether a job that fits both would land on `newcomer`, were that added at the list's end.
    pub(crate) fn would_prefer(&self, newcomer: &Machine, member: &Machine) -> bool {
        let winner = || self.first_of(vec![(0, member), (1, newcomer)]);
        newcomer.name == member.name
            || (self.is_open
                && self.strategy != Strategy::Unpredictable
                && winner() == Some(newcomer))
    }

    fn first_of<'a>(&self, mut fitting: Vec<(usize, &'a Machine)>) -> Option<&'a Machine> {
        let price = |machine: &Machine| machine.hourly().map_or(f64::INFINITY, |price| price.0);
        let rank = |&(place, machine): &(usize, &Machine)| match self.strategy {
            Strategy::Cheapest | Strategy::Unpredictable => 0.0,
            Strategy::CheapestPerCpu => price(machine) / f64::from(machine.cpus),
            Strategy::InOrder => place as f64,
        };
        let slack = if self.strategy == Strategy::CheapestPerCpu {
            1.0 + SAME_RATE
        } else {
            1.0
        };
        let first = fitting.iter().map(rank).min_by(f64::total_cmp)?;
        fitting.retain(|member| rank(member) <= first * slack);
        let machines = fitting.into_iter().map(|(_, machine)| machine);
        machines.min_by(|a, b| price(a).total_cmp(&price(b)).then(a.usable.cmp(&b.usable)))
    }
}
