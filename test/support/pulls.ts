/** Opens `count` PRs with one head and a running check, by copying one record: git is slow in the fake GitHub. */
export function openPullsWithRunningCheck(repo, count: number) {
  const firstPull = repo.openPull();
  firstPull.setCheck("ci", "in_progress");
  const copies = Array.from({ length: count - 1 }, () => {
    const number = repo.data.issues.length + 1;
    repo.data.issues.push({ ...firstPull.data, ...repo.host.createMetadata(), number });
    const pull = repo.getPull(number);
    pull.linkHeadRef();
    return pull;
  });
  return [firstPull, ...copies];
}
