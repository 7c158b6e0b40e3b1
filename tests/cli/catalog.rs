//! These tests cover `recommend machines` and `recommend catalog`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Sandbox, in_repository,
    jobs::{assert_finding, definition, environment, faults, gcp_job},
};

fn machines(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    let output = sandbox
        .recommend(&format!("machines --format json --platform {flags}"))
        .exits(0)
        .json();
    output["machines"].as_array().unwrap().clone()
}

fn price(sandbox: &Sandbox, name: &str, flags: &str) -> Value {
    let platform = if name.contains('.') {
        "aws-batch"
    } else {
        "gcp-batch"
    };
    let all = machines(sandbox, &format!("{platform} --all {flags}"));
    all.iter()
        .find(|machine| machine["name"] == name)
        .map(|machine| machine["usd_per_hour"].clone())
        .unwrap_or_default()
}

#[test]
fn machines_fit_and_come_cheapest_first() {
    let sandbox = Sandbox::new();
    for (flags, first) in [
        ("gcp-batch --memory 60G --cpus 2", "e2-highmem-8"),
        ("aws-batch --memory 123G --cpus 32 --tasks 1", "m5a.8xlarge"),
    ] {
        let list = machines(&sandbox, flags);
        assert_eq!(list[0]["name"], first);
        assert!(list.is_sorted_by_key(|machine| machine["usd_per_task_hour"].as_f64()));
        assert!(list.iter().all(|m| m["usable_mib"].as_u64().unwrap()
            / m["tasks_per_machine"].as_u64().unwrap()
            >= 61440));
    }
    let all = machines(&sandbox, "aws-batch --all --memory 124G --cpus 32");
    let missed = all
        .iter()
        .find(|machine| machine["name"] == "m6a.8xlarge")
        .unwrap();
    assert_eq!(
        json!([all.len(), missed["usable_mib"], missed["tasks_per_machine"]]),
        json!([1302, 125_978, 0])
    );
    sandbox
        .recommend("machines --platform gcp-batch --memory 60T")
        .exits(1)
        .says("no machine holds");
    sandbox
        .recommend("machines --platform gcp-batch --region mars-north1")
        .exits(0)
        .says("these are us-central1's");
}

#[test]
fn a_price_sheet_reads_the_same_however_it_was_saved() {
    for sheet in [
        "name,region,on_demand_usd_hour\nm6a.large,us-east-1,0.05\n",
        "\u{feff}Our prices, 2026\r\n\r\nInstance Type;Region;On-Demand USD/hour\r\n;;\r\n\
         M6A.large ; US-EAST-1;0,05\r\n",
        "sep=\t\nusd_per_hour\tnote\tname\tregion\n$0.05\t\"a, b\"\tm6a.large\tus-east-1",
        "name,usd_per_hour\rm6a.large,\"0,050\"\r",
    ] {
        let sandbox = Sandbox::new().with("p.csv", sheet);
        sandbox
            .recommend("catalog import p.csv --region us-east-1")
            .exits(0);
        assert_eq!(price(&sandbox, "m6a.large", ""), 0.05, "{sheet}");
    }
}

#[test]
fn a_bad_row_is_named_and_nothing_is_imported() {
    for (row, words) in [
        ("m6a.huge,us-east-1,1", "the catalog has no \"m6a.huge\""),
        ("m6a.xlarge,us-east-1,-1", "\"-1\" is no price"),
        ("m6a.xlarge,us-east-1,NaN", "\"NaN\" is no price"),
        ("m6a.xlarge,us-east-1,\"1,234\"", "the comma in"),
        ("m6a.xlarge,us-east-1,0,2", "this row has more cells"),
        ("m6a.xlarge,us-central1,1", "\"us-central1\" is no region"),
        ("m6a.xlarge,,1", "this row has no region"),
        ("m6a.large,us-east-1,0.06", "an earlier row"),
    ] {
        let sandbox = Sandbox::new().with(
            "p.csv",
            format!("name,region,usd_per_hour\r\nm6a.large,us-east-1,0.05\r\n\r\n{row}\r\n"),
        );
        sandbox
            .recommend("catalog import p.csv")
            .exits(2)
            .says(&format!("p.csv:4: {words}"));
        assert!(!sandbox.path("home/catalog.json").exists());
    }
}

#[test]
fn imported_prices_steer_advice_and_warn_when_old_until_reset() {
    let sandbox = Sandbox::new()
        .with(
            "p.csv",
            "name,region,usd_per_hour\nn2-standard-2,us-central1,0.01",
        )
        .with("job.yaml", gcp_job("", "", ""));
    sandbox
        .recommend("catalog import p.csv --date 2020-01-31")
        .exits(0);
    let advice = || {
        sandbox
            .recommend("job.yaml --memory 7G --format json")
            .exits(0)
    };
    assert_eq!(
        advice()
            .says("from p.csv as of 2020-01-31 is over six months old")
            .result()["recommended"]["machine"],
        "n2-standard-2"
    );
    let listed = sandbox.recommend("catalog --format json").exits(0).json();
    let imported = listed["prices"].as_array().unwrap().last().unwrap();
    assert_eq!(
        json!([imported["source"], imported["date"], imported["old"]]),
        json!(["p.csv", "2020-01-31", true])
    );
    sandbox.recommend("catalog import p.csv").exits(0);
    assert!(!advice().stderr.contains("p.csv"));
    sandbox.recommend("catalog reset").exits(0);
    assert_eq!(advice().result()["recommended"]["machine"], "e2-standard-2");
}

#[test]
fn the_aws_command_lines_give_shapes_and_prices() {
    let types = json!({
        "InstanceTypes": [{
            "InstanceType": "m10a.large",
            "VCpuInfo": {"DefaultVCpus": 2},
            "MemoryInfo": {"SizeInMiB": 8192},
            "ProcessorInfo": {"SupportedArchitectures": ["i386", "x86_64"]},
        }],
    });
    let product = |system, usd| {
        let attributes = json!({
            "instanceType": "m10a.large",
            "regionCode": "sa-east-1",
            "operatingSystem": system,
        });
        let terms = json!({
            "OnDemand": {
                "a": {"priceDimensions": {"b": {"unit": "Hrs", "pricePerUnit": {"USD": usd}}}},
            },
        });
        json!({"product": {"attributes": attributes}, "terms": terms}).to_string()
    };
    let spot = |zone, day, usd| {
        json!({
            "InstanceType": "m10a.large",
            "AvailabilityZone": zone,
            "ProductDescription": "Linux/UNIX",
            "SpotPrice": usd,
            "Timestamp": format!("2026-01-0{day}T10:00:00+00:00"),
        })
    };
    let sandbox = Sandbox::new()
        .with("types.json", types)
        .with(
            "prices.json",
            json!({
                "PriceList": [product("Linux", "0.2"), product("Windows", "0.9")],
            }),
        )
        .with(
            "spot.json",
            json!({
                "SpotPriceHistory": [
                    spot("sa-east-1a", 2, "0.06"),
                    spot("sa-east-1a", 1, "0.9"),
                    spot("sa-east-1b", 1, "0.08"),
                ],
            }),
        );
    sandbox
        .recommend("catalog import prices.json spot.json")
        .exits(0)
        .says("no shape");
    sandbox.recommend("catalog import types.json").exits(0);
    assert_eq!(
        json!(["", "--spot"].map(|flag| price(
            &sandbox,
            "m10a.large",
            &format!("--region sa-east-1 {flag}")
        ))),
        json!([0.2, 0.07])
    );
    let sandbox = sandbox
        .with("job.json", definition(2.0, 8192))
        .with("env.json", environment("BEST_FIT", "m10a"));
    assert_eq!(
        faults(&sandbox.check("job.json env.json")),
        "error:never-scheduled"
    );
}

#[test]
fn gcloud_tells_which_zone_offers_what() {
    let offered =
        |name| json!({"name": name, "zone": "us-central1-f", "guestCpus": 2, "memoryMb": 8192});
    let job = "taskGroups: {taskSpec: {}}\n\
        allocationPolicy: {location: {allowedLocations: [zones/us-central1-f]}}";
    let sandbox = Sandbox::new()
        .with("types.json", json!([offered("t2d-standard-2")]))
        .with("job.yaml", job);
    sandbox.recommend("catalog import types.json").exits(0);
    assert_eq!(
        sandbox.advise("job.yaml --memory 7G")["recommended"]["machine"],
        "t2d-standard-2"
    );
}

#[test]
fn a_stored_catalog_opens_or_is_refused_with_what_to_do() {
    let stored = fs::read_to_string(in_repository("tests/fixtures/format-1/catalog.json")).unwrap();
    let sandbox = Sandbox::new().with("home/catalog.json", &stored);
    assert_eq!(
        json!([
            price(&sandbox, "m10a.large", ""),
            price(&sandbox, "n2-standard-2", "--spot")
        ]),
        json!([0.2, 0.01])
    );
    sandbox
        .with(
            "home/catalog.json",
            stored.replace("\"schema\":1", "\"schema\":2"),
        )
        .recommend("catalog")
        .exits(2)
        .says("upgrade");
    Sandbox::new()
        .with("home/catalog.json", &stored[..40])
        .recommend("catalog")
        .exits(2)
        .says("catalog reset");
}

#[test]
fn a_few_prices_for_a_new_region_are_not_ranked_against_another_regions() {
    let job = gcp_job(
        "cpuMilli: 8000, memoryMib: 30000",
        "",
        "machineType: n2-standard-8",
    );
    let sandbox = Sandbox::new()
        .with(
            "p.csv",
            "name,region,usd_per_hour\nn2-standard-8,southamerica-east1,0.55",
        )
        .with("job.yaml", job);
    sandbox.recommend("catalog import p.csv").exits(0);
    let result =
        sandbox.advise("job.yaml --memory 30000M --families n2 --region southamerica-east1");
    assert_eq!(
        json!([result["status"], result["current"]["usd_per_task_hour"]]),
        json!(["keep", 0.55])
    );
    assert_finding(&result, "region-assumed", "us-central1's × 1.42");
}
