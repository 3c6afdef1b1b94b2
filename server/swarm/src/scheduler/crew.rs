//! The workers: when one is added, and when one goes. A busy one never does.

use std::collections::{BTreeMap, BTreeSet};

use solweb_wire::Millis;

use super::{Move, Situation};
use crate::job::JobId;

#[derive(Clone, Debug, PartialEq)]
pub struct Seat {
    pub name: String,
    pub role: String,
}

pub struct Member {
    pub seat: Seat,
    pub job: Option<JobId>,
    pub idle_since: Millis,
}

pub struct Crew {
    pub members: Vec<Member>,
    grace: Millis,
}

impl Crew {
    pub fn new(grace: Millis) -> Self {
        Self { members: Vec::new(), grace }
    }

    /// An idle worker of that role, or a new one. To make room, one of another role goes, and
    /// rather one that is not `needed`.
    pub(super) fn seat(
        &mut self,
        job: &JobId,
        role: &str,
        situation: &Situation,
        needed: &BTreeSet<&str>,
        now: Millis,
        moves: &mut Vec<Move>,
    ) -> Option<Seat> {
        let is_free = |it: &Member| it.seat.role == role && it.job.is_none();
        if !self.members.iter().any(is_free) {
            if situation.targets.get(role).is_some_and(|target| self.count(role) >= *target) {
                return None;
            }
            if self.members.len() >= situation.max_workers {
                let idle = self.members.iter().enumerate().filter(|(_, it)| it.job.is_none());
                let cost = |it: &Member| {
                    let role = &*it.seat.role;
                    (needed.contains(role), situation.targets.contains_key(role), it.idle_since)
                };
                let (index, _) = idle.min_by_key(|(_, it)| cost(it))?;
                moves.push(Move::Retire(self.members.remove(index).seat.name));
            }
            self.add(role, now);
        }
        // The others can then reach the end of their grace.
        let member = self
            .members
            .iter_mut()
            .filter(|it| is_free(it))
            .min_by_key(|it| now - it.idle_since)?;
        member.job = Some(job.clone());
        Some(member.seat.clone())
    }

    pub(super) fn free(&mut self, job: &JobId, now: Millis) {
        for member in self.members.iter_mut().filter(|it| it.job.as_ref() == Some(job)) {
            (member.job, member.idle_since) = (None, now);
        }
    }

    /// Retires those above a target or the budget and, `by_time`, those whose grace is over.
    pub(super) fn shed(
        &mut self,
        situation: &Situation,
        now: Millis,
        by_time: bool,
        moves: &mut Vec<Move>,
    ) {
        for index in (0..self.members.len()).rev() {
            let Member { seat, job: None, idle_since } = &self.members[index] else { continue };
            let is_spare = match situation.targets.get(&seat.role) {
                Some(target) => self.count(&seat.role) > *target,
                None => by_time && now >= idle_since + self.grace,
            };
            if is_spare || self.members.len() > situation.max_workers {
                moves.push(Move::Retire(self.members.remove(index).seat.name));
            }
        }
    }

    pub(super) fn fill(&mut self, Situation { targets, max_workers, .. }: &Situation, now: Millis) {
        for (role, target) in targets {
            while self.count(role) < *target && self.members.len() < *max_workers {
                self.add(role, now);
            }
        }
    }

    pub(super) fn deadlines(&self) -> impl Iterator<Item = Millis> {
        self.members.iter().filter(|it| it.job.is_none()).map(|it| it.idle_since + self.grace)
    }

    pub fn counts(&self) -> BTreeMap<String, usize> {
        self.members.iter().map(|it| (it.seat.role.clone(), self.count(&it.seat.role))).collect()
    }

    fn count(&self, role: &str) -> usize {
        self.members.iter().filter(|it| it.seat.role == role).count()
    }

    fn add(&mut self, role: &str, now: Millis) {
        let is_free = |name: &String| self.members.iter().all(|it| it.seat.name != *name);
        let name = (1..).map(|number| format!("{role}-{number}")).find(is_free).unwrap_or_default();
        self.members.push(Member {
            seat: Seat { name, role: role.into() },
            job: None,
            idle_since: now,
        });
    }
}
