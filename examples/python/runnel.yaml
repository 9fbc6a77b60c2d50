module: ./model.mjs
