description: Add on one runtime and multiply on another, then have a third sum up
params:
  A: { type: int, default: 2, description: The first number to add }
  B: { type: int, default: 3, description: The second number to add }
  X: { type: int, default: 4, description: The first number to multiply }
  Y: { type: int, default: 5, description: The second number to multiply }
steps:
  add:
    runtime: claude
    inputs: { A: params.A, B: params.B }
    prompt: Add the inputs A and B, and return the total as `sum`.
    output:
      sum: { type: int }

  multiply:
    runtime: codex
    inputs: { X: params.X, Y: params.Y }
    prompt: Multiply the inputs X and Y, and return the result as `product`.
    output:
      product: { type: int }

  summarize:
    runtime: kimi
    needs: [add, multiply]
    inputs: { SUM: add.sum, PRODUCT: multiply.product }
    prompt: |
      Write one plain sentence that states the inputs SUM and PRODUCT, as digits.
      Save it as the artifact summary.txt, and return the same sentence as the output `summary`.
    output:
      summary: { type: string }
    artifacts: [summary.txt]
