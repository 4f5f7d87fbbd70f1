// A link may carry a key after its #, a part of the address that browsers never send.

function signInFromLink() {
  const key = location.hash.slice(1);
  if (!key) return;
  history.replaceState(null, "", location.pathname + location.search);
  document.getElementById("key").value = key;
  document.getElementById("sign-in").submit();
}

addEventListener("hashchange", signInFromLink);
signInFromLink();
