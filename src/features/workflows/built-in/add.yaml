description: Add two numbers on two runtimes side by side
params:
  A: { type: int, default: 2, description: The first number }
  B: { type: int, default: 3, description: The second number }
task: |
  Add the inputs A and B, and return the total as `sum`.
  Write your summary as an equation, such as "1 + 1 = 2".
routes:
  opencode: { runtime: opencode }
  claude: { runtime: claude }
output:
  sum: { type: int, description: A plus B }
