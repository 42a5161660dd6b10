//! The scope: which links a job follows.

use std::collections::{BTreeSet, HashMap};

use regex_lite::Regex;
use url::Url;
use warchain_common::text::excerpt;
use warchain_common::{Code, Result};

use crate::link::{Link, Role, host_of, is_dweb, without_www};
use crate::{CrawlError, Job, ScopeKind, SkipReason};

/// The most embedded resources in a chain. A frame, its style sheet, an import and a font are four. Scripts do not
/// count, since their imports go far deeper.
const MAX_NESTING: u8 = 6;

pub(crate) struct Scope {
    reach: ScopeKind,
    depth: u32,
    include: Vec<Regex>,
    exclude: Vec<Regex>,
    /// The seeds' folders, by host without `www.`.
    folders: HashMap<String, BTreeSet<String>>,
    has_dweb_seed: bool,
}

impl Scope {
    pub fn of(job: &Job) -> Result<Self> {
        let compile = |pattern: &String| {
            Regex::new(pattern).map_err(|cause| {
                CrawlError::InvalidSetting
                    .because(format!("{:?} is not a regular expression: {cause}", excerpt(pattern)))
            })
        };
        let [include, exclude] =
            [&job.include, &job.exclude].map(|all| all.iter().map(compile).collect::<Result<_>>());
        let (include, exclude, folders) = (include?, exclude?, HashMap::new());
        Ok(Self { reach: job.reach, depth: job.depth, include, exclude, folders, has_dweb_seed: false })
    }

    pub fn add_seed(&mut self, url: &Url) {
        let (folder, name) = url.path().rsplit_once('/').unwrap_or_default();
        // "/news" is a folder, and "/news.html" lies in one.
        let folder = if name.is_empty() || name.contains('.') { folder } else { url.path() };
        self.folders.entry(site_of(url).into()).or_default().insert(format!("{folder}/"));
        self.has_dweb_seed |= is_dweb(url);
    }

    /// Whether to fetch `link`, which was found in `parent`.
    pub fn follows(&self, parent: &Url, link: &Link) -> bool {
        self.reason_to_skip(parent, link).is_none()
    }

    pub fn reason_to_skip(&self, parent: &Url, link: &Link) -> Option<SkipReason> {
        let (is_in_scope, is_near) = match link.role {
            _ if is_dweb(&link.url) && !self.has_dweb_seed => (false, true),
            _ if !link.redirect_chain.is_empty() => (true, true),
            Role::Page => (self.covers(&link.url), link.depth <= self.depth),
            Role::Embed => (true, true),
            // A site's feed often lies on another host.
            Role::Sitemap | Role::GuessedSitemap => {
                (self.has_site(parent) || self.covers(parent), link.depth < self.depth)
            }
        };
        if !is_in_scope {
            Some(SkipReason::OutOfScope)
        } else if self.exclude.iter().any(|it| it.is_match(link.url.as_str())) {
            Some(SkipReason::Excluded)
        } else {
            (!is_near || link.nesting > MAX_NESTING).then_some(SkipReason::Depth)
        }
    }

    /// Whether links are followed to any page of this URL's host.
    pub fn has_site(&self, url: &Url) -> bool {
        self.reach != ScopeKind::Page && self.folders_for(url).is_some()
    }

    fn covers(&self, url: &Url) -> bool {
        let is_inside =
            |folder: &String| url.path().starts_with(folder) || url.path() == folder.trim_end_matches('/');
        let is_near = match self.reach {
            ScopeKind::Page => false,
            ScopeKind::Prefix => self.folders_for(url).is_some_and(|folders| folders.iter().any(is_inside)),
            // A CID has no host, so a limit to the seed's host cannot apply to it.
            ScopeKind::Host | ScopeKind::Domain => is_dweb(url) || self.has_site(url),
        };
        is_near || self.include.iter().any(|it| it.is_match(url.as_str()))
    }

    fn folders_for(&self, url: &Url) -> Option<&BTreeSet<String>> {
        let is_widened = self.reach == ScopeKind::Domain && url.domain().is_some();
        let parent = |site: &&'_ str| -> Option<usize> { site.find('.').filter(|_| is_widened) };
        let mut sites =
            std::iter::successors(Some(site_of(url)), |site| parent(site).map(|dot| &site[dot + 1..]));
        sites.find_map(|site| self.folders.get(site))
    }
}

fn site_of(url: &Url) -> &str {
    without_www(host_of(url))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn followed(job: Job, role: Role, urls: &str) -> Vec<bool> {
        let (mut scope, seed) = (Scope::of(&job).unwrap(), Link::seed(job.seed_urls().unwrap().remove(0)));
        scope.add_seed(&seed.url);
        urls.split(' ').map(|url| scope.follows(&seed.url, &seed.child(url.parse().unwrap(), role))).collect()
    }

    #[test]
    fn each_reach_takes_in_the_one_before() {
        let urls = "http://a.example/news/1 https://www.a.example/newsroom https://b.a.example/ https://ba.example/ https://a.example:8443/news/";
        for (count, reach) in
            [ScopeKind::Page, ScopeKind::Prefix, ScopeKind::Host, ScopeKind::Domain].into_iter().enumerate()
        {
            let job = Job { reach, ..Job::new(["https://www.a.example/news"]) };
            assert_eq!(followed(job.clone(), Role::Page, urls), Vec::from_iter((0..5).map(|at| at < count)));
            assert_eq!(followed(job, Role::Embed, urls), [true; 5]);
        }
    }

    #[test]
    fn exclusion_beats_inclusion_and_reaches_parts() {
        let job = Job {
            include: vec!["//b\\.example/".into()],
            exclude: vec!["\\.mp4$".into()],
            ..Job::new(["a.example"])
        };
        let urls = "https://b.example/ https://b.example/a.mp4 https://c.example/";
        assert_eq!(followed(job.clone(), Role::Page, urls), [true, false, false]);
        assert_eq!(followed(job.clone(), Role::Embed, urls), [true, false, true]);
        assert_eq!(followed(Job { depth: 0, ..job }, Role::Page, urls), [false; 3]);
    }
}
