//! EC2 capacity reservations. An open one is used by any instance of its type and zone, but Batch
//! does not seek it out.

use snugfit_engine::catalog::{Machine, Prepaid, Tariff};

use crate::{platform::field::Field, prices::Cloud};

#[derive(Clone)]
pub(super) struct Reservation {
    pub(super) id: String,
    pub(super) instance_type: String,
    zone: String,
    free: u32,
    flaw: Option<&'static str>,
}

impl Reservation {
    pub(super) fn read(entry: &Field<'_>) -> Self {
        let text = |key| entry.peek(key).text();
        let differs = |key, usual| text(key).is_some_and(|found| found != usual);
        let free = entry
            .peek("AvailableInstanceCount")
            .whole_number()
            .and_then(|n| n.try_into().ok())
            .unwrap_or(0);
        let flaws = [
            (text("State") != Some("active"), "it is not active"),
            (free == 0, "it has no free instance"),
            (
                differs("InstancePlatform", "Linux/UNIX"),
                "it is for another operating system",
            ),
            (
                differs("Tenancy", "default"),
                "it is for dedicated instances",
            ),
            (
                differs("ReservationType", "default"),
                "it is a capacity block",
            ),
            (
                differs("InstanceMatchCriteria", "open"),
                "it is targeted, so the environment's launch template has to name it",
            ),
        ];
        Self {
            id: text("CapacityReservationId").unwrap_or("with no id").into(),
            instance_type: text("InstanceType").unwrap_or_default().into(),
            zone: text("AvailabilityZone").unwrap_or_default().into(),
            free,
            flaw: flaws
                .into_iter()
                .find(|(applies, _)| *applies)
                .map(|(_, why)| why),
        }
    }

    /// Why no instance of the job can use it, whatever its type.
    pub(super) fn bar(&self, region: Option<&str>, tariff: Tariff) -> Option<&'static str> {
        self.flaw.or(match region {
            _ if tariff == Tariff::Spot => Some("Spot instances use no reservation"),
            None => Some("the job's region is not known; --region gives it"),
            Some(region) => {
                (region != Cloud::region_of(&self.zone)).then_some("it is in another region")
            }
        })
    }
}

/// Marks `machine` as paid for if any of `usable` holds its type.
pub(super) fn apply(usable: &[&Reservation], machine: &mut Machine) {
    let own = usable
        .iter()
        .filter(|found| found.instance_type == machine.name);
    if let Some(largest) = own.max_by_key(|found| found.free) {
        let Reservation { id, zone, free, .. } = largest;
        *machine = machine.reserved(Prepaid {
            reservation: id.clone(),
            zone: zone.clone(),
            machines: *free,
            is_named: false,
        });
    }
}
