//! This module defines the flags of the commands about machines and their prices.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::civil::Date;
use snugfit_engine::catalog::Tariff;
use snugfit_proto::{Bytes, MilliCpu};

use super::{formats::Format, help};
use crate::{
    cli::{families::FamilyList, values},
    platform::{MachineLister, PlacementOptions},
};

// These flags choose the machines and the prices of a list that has no job file.
#[derive(Args)]
pub(crate) struct OfferArgs {
    /// Machine families, such as n2,n2d, or `any` [default: general-purpose x86]
    #[arg(long, value_name = "LIST", requires = "platform")]
    #[arg(help_heading = help::MACHINES)]
    pub(crate) families: Option<FamilyList>,
    /// The region for prices [default: us-central1 or us-east-1]
    #[arg(long, value_parser = values::region, requires = "platform")]
    #[arg(help_heading = help::MACHINES)]
    region: Option<String>,
    // No flag sets this region. It comes from `snugfit.toml`.
    #[arg(skip)]
    pub(crate) default_region: Option<String>,
    /// Use Spot prices
    #[arg(long, requires = "platform")]
    #[arg(help_heading = help::MACHINES)]
    spot: bool,
}

impl OfferArgs {
    pub(in crate::cli) fn tariff(&self) -> Tariff {
        if self.spot {
            Tariff::Spot
        } else {
            Tariff::OnDemand
        }
    }

    pub(in crate::cli) fn into_placement(self) -> PlacementOptions {
        PlacementOptions {
            region: self.region,
            default_region: self.default_region,
            families: FamilyList::or_usual(self.families),
            ..PlacementOptions::default()
        }
    }
}

#[derive(Args)]
pub(crate) struct MachinesArgs {
    /// The platform whose machines to list
    #[arg(long, value_parser = values::machine_lister())]
    pub(crate) platform: MachineLister,
    /// One task's memory, such as 60GiB
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    pub(crate) memory: Option<Bytes>,
    /// One task's CPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = values::cpus)]
    pub(crate) cpus: Option<MilliCpu>,
    /// How many tasks run at once [default: enough to fill each machine]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) tasks: Option<u32>,
    #[command(flatten)]
    pub(crate) offers: OfferArgs,
    /// List the region's whole catalog, not just the best of each family
    #[arg(long)]
    pub(crate) all: bool,
    /// How to print them
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(Args)]
pub(crate) struct CatalogArgs {
    #[command(subcommand)]
    pub(crate) command: Option<CatalogCommand>,
    /// How to print the sources
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(Subcommand)]
pub(crate) enum CatalogCommand {
    /// Add machine types and prices, which then count before the built-in ones
    #[command(after_help = "\
Example:
  recommend catalog import prices.csv

A file is a CSV with the columns name, region, and on_demand_usd_hour or spot_usd_hour, or the \
JSON output of one of:
  aws ec2 describe-instance-types
  aws ec2 describe-spot-price-history
  aws pricing get-products --service-code AmazonEC2
  gcloud compute machine-types list --format=json")]
    Import {
        /// What to import
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The region of a CSV's rows that name none
        #[arg(long, value_parser = values::region)]
        region: Option<String>,
        /// When the prices were taken, as YYYY-MM-DD [default: today]
        #[arg(long)]
        date: Option<Date>,
    },
    /// Forget all that was imported
    #[command(after_help = "Example:\n  recommend catalog reset")]
    Reset,
}
