//! Snakemake. It runs a remote job as another Snakemake, whose command names the job's rules.

use std::collections::BTreeSet;

use snugfit_proto::workflow_engine::{WorkflowEngine, snakemake_task_id};

use super::{Clue, EngineTask, Invocation};

pub(super) fn recognise(invocation: &Invocation) -> Option<Clue> {
    let mut words = invocation.words.iter();
    words.find(|word| word.ends_with("snakemake"))?;
    words.find(|word| *word == "--target-jobs")?;
    let targets = words.take_while(|word| !word.starts_with('-'));
    let targets = Vec::from_iter(targets.map_while(|word| word.split_once(':')));
    let (step, task) = match targets[..] {
        [] => return None,
        [(rule, wildcards)] => {
            let wildcards = wildcards.split(',').filter(|pair| !pair.is_empty());
            let task = snakemake_task_id(wildcards.map(String::from).collect());
            (rule.to_owned(), Some(task))
        }
        // A group of jobs shares one request, so its peak says nothing about a single rule.
        _ => {
            let rules = BTreeSet::from_iter(targets.iter().map(|&(rule, _)| rule));
            (format!("group:{}", Vec::from_iter(rules).join("+")), None)
        }
    };
    Some(Clue {
        task: EngineTask {
            step: Some(step),
            task,
            ..EngineTask::unnamed(WorkflowEngine::Snakemake)
        },
        lookup: None,
    })
}
