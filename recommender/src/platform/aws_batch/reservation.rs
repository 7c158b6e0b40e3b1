//! EC2 capacity reservations. Any instance of the right type and zone uses an open reservation, but
//! Batch does not seek reservations out.

use snugfit_engine::{
    catalog::{Machine, Prepaid, Tariff},
    finding::{Code, Finding},
};

use crate::{platform::field::Field, prices::Cloud};

pub(super) struct Reservation {
    id: String,
    instance_type: String,
    zone: String,
    /// The number of free instances, or the reason why no job at all can use the reservation.
    free_instances: Result<u32, Unusable>,
}

/// The reason why a job cannot use a reservation, whichever instance type the job lands on.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error("it is not active")]
    Inactive,
    #[error("it has no free instance")]
    Full,
    #[error("it is for another operating system")]
    OtherSystem,
    #[error("it is for dedicated instances")]
    Dedicated,
    #[error("it is a capacity block")]
    CapacityBlock,
    #[error("it is targeted, so the environment's launch template has to name it")]
    Targeted,
    #[error("Spot instances use no reservation")]
    Spot,
    #[error("the job's region is not known; --region gives it")]
    UnknownRegion,
    #[error("it is in another region")]
    OtherRegion,
}

impl Reservation {
    pub(super) fn read(entry: &Field<'_>) -> Self {
        let text = |key| entry.peek(key).text();
        Self {
            id: text("CapacityReservationId").unwrap_or("with no id").into(),
            instance_type: text("InstanceType").unwrap_or_default().into(),
            zone: text("AvailabilityZone").unwrap_or_default().into(),
            free_instances: read_free_instances(entry),
        }
    }

    /// Works out what the reservation offers to a job that runs in `region` at `tariff`.
    pub(super) fn offer(&self, region: Option<&str>, tariff: Tariff) -> Offer<'_> {
        let free_instances = self.free_instances.and_then(|count| match region {
            _ if tariff == Tariff::Spot => Err(Unusable::Spot),
            None => Err(Unusable::UnknownRegion),
            Some(region) if region != Cloud::region_of(&self.zone) => Err(Unusable::OtherRegion),
            Some(_) => Ok(count),
        });
        Offer {
            reservation: self,
            free_instances,
        }
    }
}

fn read_free_instances(entry: &Field<'_>) -> Result<u32, Unusable> {
    if entry.peek("State").text() != Some("active") {
        return Err(Unusable::Inactive);
    }
    let count = entry.peek("AvailableInstanceCount").whole_number();
    let Some(Ok(count @ 1..)) = count.map(u32::try_from) else {
        return Err(Unusable::Full);
    };
    let differs = |key, usual| entry.peek(key).text().is_some_and(|text| text != usual);
    if differs("InstancePlatform", "Linux/UNIX") {
        Err(Unusable::OtherSystem)
    } else if differs("Tenancy", "default") {
        Err(Unusable::Dedicated)
    } else if differs("ReservationType", "default") {
        Err(Unusable::CapacityBlock)
    } else if differs("InstanceMatchCriteria", "open") {
        Err(Unusable::Targeted)
    } else {
        Ok(count)
    }
}

/// A reservation as it applies to one job.
pub(super) struct Offer<'a> {
    reservation: &'a Reservation,
    /// The number of instances that the job could use, or the reason why it can use none.
    free_instances: Result<u32, Unusable>,
}

impl Offer<'_> {
    /// Explains whether a job that lands on `machine` uses the reservation.
    pub(super) fn note(&self, machine: Option<&Machine>) -> Finding {
        let Reservation {
            id, instance_type, ..
        } = self.reservation;
        if let Err(reason) = self.free_instances {
            let message = format!("reservation {id} is not used: {reason}");
            return Finding::new(Code::ReservationUnused, message)
                .fix("nothing, unless the job was meant to use it");
        }
        if let Some(machine) = machine
            && let Some(prepaid) = &machine.prepaid
            && prepaid.reservation == *id
        {
            let zone = &prepaid.zone;
            let message = format!("reservation {id} is used only by instances in {zone}");
            return Finding::new(Code::ReservationZone, message)
                .fix("give the environment only subnets of that zone");
        }
        let message = format!(
            "reservation {id} is not used: it is for {instance_type}, and Batch does not seek out \
             reservations"
        );
        Finding::new(Code::ReservationUnused, message).fix(format!(
            "if the job fits, --machine {instance_type} with --fill or --pin lands it there"
        ))
    }
}

/// Marks `machine` as paid for if the job can use a reservation of its type. Among several such
/// reservations, the one with the most free instances counts.
pub(super) fn mark_if_reserved(machine: &mut Machine, offers: &[Offer<'_>]) {
    let largest = offers
        .iter()
        .filter(|offer| offer.reservation.instance_type == machine.name)
        .filter_map(|offer| Some((offer.reservation, offer.free_instances.ok()?)))
        .max_by_key(|&(_, free_instances)| free_instances);
    if let Some((reservation, free_instances)) = largest {
        *machine = machine.reserved(Prepaid {
            reservation: reservation.id.clone(),
            zone: reservation.zone.clone(),
            machines: free_instances,
            is_named: false,
        });
    }
}
