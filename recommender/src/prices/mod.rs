//! This module provides the shapes and prices of machine types. They come from built-in tables, and
//! any prices that the user has imported take precedence.

pub(crate) mod aws;
mod catalog;
mod cloud;
pub(crate) mod custom;
mod custom_rules;
mod custom_type;
pub(crate) mod fargate;
pub(crate) mod gcp;
pub(crate) mod import;
mod imported;
#[cfg(test)]
mod placement_tests;
mod price_list;
mod shape_traits;
mod speed;
mod tables;
#[cfg(test)]
mod tests;

pub(crate) use self::{
    catalog::{Catalog, Source},
    cloud::Cloud,
    imported::{Imported, LoadError},
    price_list::{PriceList, Reserve},
    shape_traits::ShapeTraits,
};
