description: Split words into fruits and vegetables, then sort both lists side by side
params:
  WORDS: { type: text, description: "Words separated by commas or lines, such as: pear, leek, apple, carrot" }
steps:
  categorize:
    inputs: { WORDS: params.WORDS }
    prompt: |
      Split the input WORDS into fruits and vegetables, as a cook would: a tomato is a vegetable.
      Keep each word's spelling. Leave out any word that is neither, and name those in your summary.
    output:
      fruits: { type: string_list }
      vegetables: { type: string_list }

  sort_fruits:
    needs: [categorize]
    inputs: { LIST: categorize.fruits }
    prompt: Sort the fruits in the input LIST alphabetically, ignoring letter case. Add and drop nothing.
    output:
      sorted: { type: string_list }

  sort_vegetables:
    needs: [categorize]
    inputs: { LIST: categorize.vegetables }
    prompt: Sort the vegetables in the input LIST alphabetically, ignoring letter case. Add and drop nothing.
    output:
      sorted: { type: string_list }
