//! Which part of a large map to draw, and how to draw one that has cycles.

use std::collections::{HashMap, HashSet, VecDeque};

/// Workflows by their place in the map's list.
pub struct Network {
    pub needs: Vec<Vec<usize>>,
    pub needed_by: Vec<Vec<usize>>,
}

/// From the workflow that is needed to the one that needs it, by their places among those drawn.
#[derive(Debug, PartialEq)]
pub struct Arrow {
    pub from: usize,
    pub to: usize,
    /// It closes a cycle, as waits for earlier dates can, and so points to the left.
    pub is_backward: bool,
}

impl Network {
    /// `links` has pairs of a workflow and one that it needs.
    pub fn new(count: usize, links: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let (mut needs, mut needed_by) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        let mut seen = HashSet::new();
        for (user, needed) in links.into_iter().filter(|&it| it.0 != it.1 && seen.insert(it)) {
            needs[user].push(needed);
            needed_by[needed].push(user);
        }
        Self { needs, needed_by }
    }

    /// The workflow, what it needs and what needs it, at any depth: the nearest `limit` of those.
    pub fn lineage(&self, centre: usize, limit: usize) -> Vec<usize> {
        let (mut found, mut seen) = (vec![centre], HashSet::from([centre]));
        let mut queue = VecDeque::from([(centre, &self.needs), (centre, &self.needed_by)]);
        while let Some((node, direction)) = queue.pop_front() {
            // What the centre needs must leave room for what needs it.
            let is_first = node == centre && !queue.is_empty() && found.len() == 1;
            let kept = if is_first && queue[0].0 == centre {
                self.needed_by[centre].len().min(limit / 2)
            } else {
                0
            };
            let room = limit.saturating_sub(found.len() + kept);
            for &next in direction[node].iter().filter(|&&next| seen.insert(next)).take(room) {
                found.push(next);
                queue.push_back((next, direction));
            }
        }
        found
    }

    /// The first of `wanted`, each with some of its direct neighbours, up to `limit` in all.
    pub fn with_neighbours(&self, wanted: &[usize], limit: usize) -> Vec<usize> {
        let each = (limit / wanted.len().max(1)).max(3);
        let groups = wanted.iter().flat_map(|node| {
            let neighbours = self.needs[*node].iter().chain(&self.needed_by[*node]);
            [node].into_iter().chain(neighbours).take(each)
        });
        let mut seen = HashSet::new();
        groups.copied().filter(|&node| seen.insert(node)).take(limit).collect()
    }

    /// The dependencies among `drawn`. With the backward ones turned round, they have no cycle.
    pub fn arrows(&self, drawn: &[usize]) -> Vec<Arrow> {
        let places: HashMap<_, _> = drawn.iter().copied().zip(0..).collect();
        let needs =
            |place: usize| self.needs[drawn[place]].iter().filter_map(|it| places.get(it).copied());
        // In this order each comes after all that it needs, except along a cycle.
        let (mut ranks, mut is_seen) = (vec![0; drawn.len()], vec![false; drawn.len()]);
        let (mut rank, mut stack) =
            (0, Vec::from_iter((0..drawn.len()).rev().map(|it| (it, false))));
        while let Some((place, is_done)) = stack.pop() {
            if is_done {
                (ranks[place], rank) = (rank, rank + 1);
            } else if !std::mem::replace(&mut is_seen[place], true) {
                stack.push((place, true));
                stack.extend(needs(place).map(|it| (it, false)));
            }
        }
        let pairs = (0..drawn.len()).flat_map(|to| needs(to).map(move |from| (from, to)));
        pairs.map(|(from, to)| Arrow { from, to, is_backward: ranks[from] > ranks[to] }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lineage_has_both_directions_and_no_siblings() {
        let network = Network::new(6, [(1, 0), (2, 1), (3, 2), (4, 0), (1, 1), (2, 1)]);
        assert_eq!(network.lineage(1, 10), [1, 0, 2, 3]);
        assert_eq!(network.lineage(1, 3), [1, 0, 2]);

        let hub = Network::new(102, (1..=100).map(|it| (0, it)).chain([(101, 0)]));
        let near = hub.lineage(0, 10);
        assert!(near.len() == 10 && near.contains(&101), "{near:?}");
        assert_eq!(hub.with_neighbours(&[5, 101], 10), [5, 0, 101]);
    }

    #[test]
    fn only_an_arrow_on_a_cycle_is_backward_and_the_rest_can_be_laid_out() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (count, has_cycles) = (rng.usize(1..12), seed % 2 == 0);
            let links =
                Vec::from_iter((0..count * 2).map(|_| (rng.usize(..count), rng.usize(..count))));
            let network =
                Network::new(count, links.into_iter().filter(|it| has_cycles || it.0 > it.1));
            let mut drawn = Vec::from_iter(0..count);
            rng.shuffle(&mut drawn);
            let arrows = network.arrows(&drawn);
            assert!(has_cycles || arrows.iter().all(|it| !it.is_backward), "{seed}");

            let turned =
                |it: &Arrow| if it.is_backward { (it.to, it.from) } else { (it.from, it.to) };
            let mut left = Vec::from_iter(arrows.iter().map(turned));
            for _ in 0..count {
                let targets = HashSet::<_>::from_iter(left.iter().map(|it| it.1));
                left.retain(|it| targets.contains(&it.0));
            }
            assert_eq!(left, [], "{seed}");
        }
    }
}
