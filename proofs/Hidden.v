(** A model as an agent with memory meets it: each step shows an abstract state, and goes on from a
    hidden state. That holds only what later steps read, so it leaves out a mere observation. *)

From AbselVerify Require Export Slicing Tables.

Record hidden (U Y A : Type) := {
  all_actions : list A;
  first : law (Y * U);
  offered : U -> list A;
  onward : U -> A -> law (outcome (Y * U)) }.
Arguments all_actions {U Y A}. Arguments first {U Y A}.
Arguments offered {U Y A}. Arguments onward {U Y A}.

Section Hiding.
Context {X U Y A : Type} `{Key U} `{Key A} (M : mdp X A) (view : X -> Y) (hide : X -> U).

Record hides (K : hidden U Y A) := {
  hides_actions : forall x, incl (offers M x) (all_actions K);
  hides_start : forall f, E (start M) (fun x => f (view x, hide x)) = E (first K) f;
  hides_offers : forall x, offers M x = offered K (hide x);
  hides_step : forall x a f, E (step M x a) (fun o => f (observe (fun x' => (view x', hide x')) o))
    = E (onward K (hide x) a) f }.

(** The same model, with the steps from [states] worked out once. *)
Definition prepared (K : hidden U Y A) (states : list U) : hidden U Y A :=
  let offered := cached (offered K) states in
  let pairs := flat_map (fun s => map (pair s) (offered s)) states in
  let onward := cached (fun p => onward K (fst p) (snd p)) pairs in
  {| all_actions := all_actions K; first := first K;
     offered := offered; onward s a := onward (s, a) |}.

Lemma prepared_if K states (accepted : Prop) :
  (accepted -> hides K) -> accepted -> hides (prepared K states).
Proof.
  intros Hif HK%Hif. split; cbn [prepared all_actions first offered onward]; intros;
    rewrite ?cached_same; apply HK.
Qed.
End Hiding.

(** On rules. The hidden state lists the values of [cs]. *)
Section Rules.
Variables (m : factored) (shown : list expr) (cs : list component).

Let read := cs ++ components_read shown.
Let arrival (x : state) := (view_of shown x, sliced_state cs x).

Definition hidden_rules : hidden (list value) (list value) value :=
  let after := law_after (step_rules m) (outputs read) (outcome_of arrival) in {|
  all_actions := actions m;
  first := law_after (start_rules m) (set_of (map Now read))
             (fun e => arrival (state_at Now e)) (surely Leaf);
  offered xs := available_actions m (restored cs xs);
  onward xs a := after (surely (loaded cs xs a)) |}.

Theorem rules_hide : feeds m cs (outputs read) && covers cs (components_read [available m]) =
  true ->
  hides (meaning m) (view_of shown) (sliced_state cs) hidden_rules.
Proof.
  intros [Hfeeds Hoffers%covers_sound]%andb_prop.
  assert (Harrival : forall x x', alike read x x' -> arrival x = arrival x').
  { intros x x' Hx. unfold arrival. f_equal; [apply values_alike | apply sliced_alike];
      intros c Hc; apply Hx, in_or_app; auto. }
  split; cbn [all_actions first offered onward hidden_rules].
  - intros x. apply incl_filter.
  - intros f. rewrite E_law_after, E_surely; [cbn [start meaning]; now rewrite E_push|].
    now intros e e' ?%starts_read%Harrival.
  - intros x. apply offers_alike. intros c Hc. symmetry. now apply restored_alike, Hoffers.
  - intros x a f. pose proof (outcome_depends _ _ Harrival) as Hout.
    rewrite E_law_after, E_surely, <- (feeds_sound m cs (outputs read)); try easy.
    + cbn [step meaning]. rewrite E_push. apply E_ext. intros e. unfold outcome_of.
      now destruct (holds _).
    + intros e e' He. now rewrite (Hout e e').
Qed.
End Rules.

(** On tables. [twins] names, for some states, another with the same row, which stands for it. *)
Section Tables.
Variables (start_law : law N) (states : list (N * moves)) (view : N -> N).
Variables (actions : list N) (twins : list (N * N)).

Definition stand_in := let t := indexed twins in fun x => search_or x t x.

Definition hidden_tables : hidden N N N :=
  let M := tabulated start_law states in
  let hide := stand_in in
  let arrival x := (view x, hide x) in {|
  all_actions := actions; first := push arrival start_law; offered := offers M;
  onward x a := push (observe arrival) (step M x a) |}.

Definition check_twins :=
  let moves_of := numbered [] states in
  forallb (fun p => moves_of (fst p) =? moves_of (snd p)) twins
  && forallb (fun row => forallb (fun a => member a actions) (map fst row)) (map snd states).

Theorem tables_hide :
  check_twins = true -> hides (tabulated start_law states) view stand_in hidden_tables.
Proof.
  unfold check_twins. cbv zeta. rewrite andb_true_iff, !forallb_forall. intros [Htwins Hactions].
  assert (Hrow : forall x, numbered [] states x = numbered [] states (stand_in x)).
  { intros x. unfold stand_in, search_or. destruct (search _ x) eqn:Hx; [|easy].
    now apply search_entries, indexed_entries, Htwins, same_eq in Hx. }
  split; cbn [all_actions first offered onward hidden_tables tabulated start offers step]; intros.
  - destruct (numbered_cases [] states x) as [->|Hx%Hactions]; [easy|].
    rewrite forallb_forall in Hx. now intros a ?%Hx%member_In.
  - now rewrite E_push.
  - now rewrite Hrow.
  - now rewrite E_push, <- Hrow.
Qed.
End Tables.
