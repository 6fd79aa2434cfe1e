//! Plans the scheduled jobs. Those that the file does not declare are never touched.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::files::FilePlan;
use super::planner::Planner;
use crate::apply::conflict::Conflict;
use crate::apply::desired::Goal;
use crate::apply::journal::{JobChange, Snapshot, Step};
use crate::hermes::cron::{ScheduledJob, id_for};
use crate::model::Label;
use crate::os::PRIVATE;
use crate::state::{JobRecord, Ledger};

impl Planner<'_> {
    pub fn plan_jobs(&self, ledger: &mut Ledger, plan: &mut FilePlan) -> Result<()> {
        let records = &self.observed.found.ledger.jobs;
        let Some(found) = &self.observed.found.jobs else {
            ledger.jobs.clone_from(records);
            return Ok(());
        };
        let ids = self.job_ids(found);
        let mut changes = Vec::new();
        for (label, record) in records.iter().filter(|(label, _)| !ids.contains_key(label)) {
            let after = record
                .prior
                .clone()
                .filter(|_| self.goal != Goal::FollowFile);
            match found.get(&record.id) {
                Some(job) if *job == record.written => {
                    changes.extend(JobChange::new(label, &record.id, Some(job), after))
                }
                Some(job) if self.goal == Goal::FollowFile => {
                    self.keep_edited_job(label, job, "is removed", plan)?;
                    changes.extend(JobChange::new(label, &record.id, Some(job), None));
                }
                Some(_) => plan.warnings.push(format!(
                    "the job {label} stays as your own, since it has been edited"
                )),
                None => {}
            }
        }
        for (label, declared) in &self.wanted.content.jobs {
            let id = &ids[label];
            let mut job = declared.clone();
            job.context_from = job
                .context_from
                .iter()
                .filter_map(|it| ids.get(&Label::from(it.as_str())).cloned())
                .collect();
            let record = records.get(label).filter(|it| it.id == *id);
            let now = found.get(id);
            let is_written = self.is_to_be_written(label, &job, record, now, plan);
            let keeps_edit = !is_written && now.is_some_and(|it| *it != job);
            let has_diverged =
                keeps_edit && record.is_some_and(|it| it.has_diverged || it.written != job);
            if is_written {
                if let Some(edited) =
                    now.filter(|it| record.is_none_or(|record| record.written != **it))
                {
                    self.keep_edited_job(label, edited, "is set back", plan)?;
                }
                changes.extend(JobChange::new(label, id, now, Some(job.clone())));
            }
            let prior = record.map_or(now.cloned(), |it| it.prior.clone());
            ledger.jobs.insert(
                label.clone(),
                JobRecord {
                    id: id.clone(),
                    written: job,
                    prior,
                    has_diverged,
                },
            );
        }
        plan.placing
            .extend((!changes.is_empty()).then_some(Step::Jobs { changes }));
        Ok(())
    }

    /// A job that Hermes has under the same name is taken to be the declared one, so that it does not run twice.
    fn job_ids(&self, found: &BTreeMap<String, ScheduledJob>) -> BTreeMap<&Label, String> {
        let records = &self.observed.found.ledger.jobs;
        let id_of = |label: &Label, job: &ScheduledJob| {
            let recorded = records
                .get(label)
                .map(|it| &it.id)
                .filter(|id| found.contains_key(*id));
            let is_free = |id: &String| records.values().all(|it| it.id != *id);
            let namesakes = found
                .iter()
                .filter(|(id, it)| it.name == job.name && is_free(id));
            let likest = namesakes
                .min_by_key(|(_, it)| (it.prompt != job.prompt, it.schedule != job.schedule));
            recorded
                .or(likest.map(|(id, _)| id))
                .or(records.get(label).map(|it| &it.id))
                .cloned()
                .unwrap_or_else(|| id_for(label))
        };
        self.wanted
            .content
            .jobs
            .iter()
            .map(|(label, job)| (label, id_of(label, job)))
            .collect()
    }

    fn is_to_be_written(
        &self,
        label: &Label,
        job: &ScheduledJob,
        record: Option<&JobRecord>,
        now: Option<&ScheduledJob>,
        plan: &mut FilePlan,
    ) -> bool {
        let is_new = record.is_none_or(|it| it.written != *job);
        match (record, now) {
            (_, Some(now)) if now == job => false,
            (_, None) => is_new || self.may_set_back(label, false),
            (Some(record), Some(now)) if record.written == *now => true,
            (Some(_), Some(_)) => {
                let is_set_back = self.may_set_back(label, is_new);
                if is_new && !is_set_back {
                    plan.warnings.push(format!(
                        "the job {label} has been edited, and stays as it is"
                    ));
                }
                is_set_back
            }
            (None, Some(_)) => {
                plan.conflicts.push(Conflict {
                    what: format!(
                        "Hermes has another job called {}, which hermesctl did not make",
                        job.name
                    ),
                    is_allowed: self.consent.takeover,
                });
                true
            }
        }
    }

    fn keep_edited_job(
        &self,
        label: &Label,
        job: &ScheduledJob,
        fate: &str,
        plan: &mut FilePlan,
    ) -> Result<()> {
        let path = self.place_for_edit(&Path::new("cron").join(format!("{}.json", id_for(label))));
        plan.warnings.push(format!(
            "the job {label} {fate}; the edited one is kept as {}",
            path.display()
        ));
        plan.placing.push(Step::Folder {
            path: path.with_file_name(""),
            exists: true,
        });
        plan.placing.extend(Step::replace(
            path,
            &Snapshot::default(),
            Some(serde_json::to_string_pretty(job)?),
            PRIVATE,
        ));
        Ok(())
    }
}
