export const SECRET_NAME = /^[A-Za-z][\w-]{0,63}$/;
