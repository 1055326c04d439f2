(** The checker of a ceiling on every agent that sees only the abstraction.

    What a fixed agent earns is linear in the weights of the hidden states. So weights that are a
    mix of [points] and a rest are worth at most the same mix of their ceilings, and what the
    [scores] give the rest. The scores bound what follows each action in each state: Hauskrecht's
    fast informed bound. A point's ceiling holds if no action's backup raises it. *)

From Coq Require Import Lia Lqa.
From AbselVerify Require Export Bounds Hidden.

Definition nonnegative {T} (d : law T) := forallb (fun e => at_least (snd e) 0) d.

Lemma E_ordered {T} (d : law T) f g : nonnegative d = true ->
  (forall x, possible d x -> f x <= g x) -> E d f <= E d g.
Proof.
  unfold possible. induction d as [|[x w] d IH]; [easy|].
  intros [Hw%at_least_sound Hd]%andb_prop Hfg. specialize (Hfg x (or_introl eq_refl)) as Hx.
  specialize (IH Hd (fun y Hy => Hfg y (or_intror Hy))). clear - IH Hx Hw. cbn [E snd] in *.
  as_rationals. nra.
Qed.

Lemma E_less {T} (d : law T) f c : E d (fun x => f x - c) = E d f - c * mass d.
Proof. unfold Qcminus. rewrite E_plus, E_const. ring. Qed.

(** A mix has a weight for some numbered points. A row has a mix for some abstract states. *)
Definition mix := law N.
Record point (U Y A : Type) :=
  Point { belief : law U; ceiling_of : Qc; rows_of : list (A * option (list (Y * mix))) }.
Arguments Point {U Y A}. Arguments belief {U Y A}.
Arguments ceiling_of {U Y A}. Arguments rows_of {U Y A}.

Section Core.
Context {U Y A : Type} `{Key U} `{Key Y} `{Key A} (actions : list A).

(** The mean reward, and the discounted weight of each abstract and hidden state that may follow. *)
Variable move : U -> A -> Qc * law (Y * U).
Variables (scores : index U (list (A * Qc))) (points : index N (point U Y A)).
Variables (margin : Qc) (patience : N).

Definition numbered_point := search_or (Point [] 0 []) points.
Definition is_listed s := match search scores s with Some _ => true | None => false end.
Definition usable (d : law U) := nonnegative d && forallb is_listed (map fst d).

Definition scored (d : law U) : A -> Qc :=
  let rows := push (search_or [] scores) d in fun a => E_quickly rows (fun row => lookup 0 row a).

Definition highest (f : A -> Qc) :=
  match map f actions with
  | [] => 0
  | q :: rest => fold_right (fun p q => if at_least p q then p else q) q rest
  end.

(** Whether the weights [d] hold this mix, and what they are then worth at most. *)
Definition mixed (weights : mix) (d : law U) : bool * Qc :=
  let parts := push numbered_point weights in
  let rest := tidy (d ++ bind (scale (- (1)) parts) belief) in
  (nonnegative parts && usable rest, E_quickly parts ceiling_of + highest (scored rest)).

Fixpoint by_view (fuel : nat) (row : list (Y * mix)) (d : law (Y * U)) : bool * Qc :=
  match d, fuel with
  | [], _ => (true, 0)
  | _, O => (false, 0)
  | ((y, _), _) :: _, S fuel =>
      let own := mixed (lookup [] row y) (push snd (restrict (fun o => fst o =? y) d)) in
      let others := by_view fuel row (restrict (fun o => negb (fst o =? y)) d) in
      (fst own && fst others, snd own + snd others)
  end.

Definition check_ahead (most : Qc) row d :=
  let found := by_view (length d) row d in fst found && at_least most (snd found).

Definition check_backup (most : Qc) (b : law U) a row :=
  let moves := push (fun s => move s a) b in
  check_ahead (most - E_quickly moves fst - margin * mass b) row (bind moves snd).

(** The induction starts from 0, which may be above a ceiling. The margins make up for that. *)
Definition reserve n := frac (Z.max 0 (Z.of_N patience - Z.of_nat n)) 1 * margin.

Definition check_scores (e : U * list (A * Qc)) :=
  forallb (fun a => let q := lookup 0 (snd e) a in
    check_backup q (surely (fst e)) a [] && at_least 1 (mass (snd (move (fst e) a)))
    && at_least (q + reserve 0) 0) actions.

Definition check_point (p : point U Y A) :=
  let informed := scored (belief p) in
  usable (belief p) && at_least (ceiling_of p + reserve 0 * mass (belief p)) 0
  && forallb (fun a => match lookup None (rows_of p) a with
                       | Some row => check_backup (ceiling_of p) (belief p) a row
                       | None => at_least (ceiling_of p) (informed a)
                       end) actions.

Definition check_core (starts : law (Y * U)) row high :=
  at_least margin 0 && forallb check_scores (entries scores)
  && forallb check_point (map snd (entries points)) && check_ahead high row starts.

Variable policy : list (Y * A) -> Y -> law A.
Hypothesis Hpolicy : forall h y, is_law (policy h y) /\ incl (map fst (policy h y)) actions.

(** What the agent earns in [n] steps from [s], if it has seen [h] and [y], and now takes [a]. *)
Fixpoint worth n h y a s : Qc :=
  match n with
  | O => 0
  | S n => fst (move s a) + E (snd (move s a)) (fun o =>
      E (policy ((y, a) :: h) (fst o)) (fun a' => worth n ((y, a) :: h) (fst o) a' (snd o)))
  end.

Definition net n h y s := E (policy h y) (fun a => worth n h y a s) - reserve n.

Definition bounded n := forall h y a, In a actions ->
  (forall s, is_listed s = true ->
     worth n h y a s - reserve n <= lookup 0 (search_or [] scores s) a) /\
  forall k, E (belief (numbered_point k)) (fun s => worth n h y a s - reserve n)
            <= ceiling_of (numbered_point k).

Lemma highest_above f a : In a actions -> f a <= highest f.
Proof.
  intros Ha%(in_map f). unfold highest. destruct (map f actions) as [|q rest]; [easy|].
  induction rest as [|p rest IH]; [destruct Ha as [->|[]]; apply Qcle_refl|]. cbn [fold_right].
  set (top := fold_right _ q rest) in *.
  assert (Hcases : f a = p \/ f a <= top) by (cbn [In] in *; intuition).
  unfold at_least. destruct (Qccompare top p) eqn:Hp;
    [apply Qceq_alt in Hp; rewrite <- Hp in * | apply Qclt_alt in Hp | apply Qcgt_alt in Hp];
    destruct Hcases as [->|]; eauto using Qcle_refl, Qcle_trans, Qclt_le_weak.
Qed.

Lemma each_action n h y d most :
  (forall a, In a actions -> E d (fun s => worth n h y a s - reserve n) <= most) ->
  E d (net n h y) <= most.
Proof.
  intros Hall. destruct (Hpolicy h y) as [Hlaw Hactions].
  rewrite (E_ext d _ (fun s => E (policy h y) (fun a => worth n h y a s - reserve n))).
  - rewrite E_swap, <- (E_sure _ most Hlaw). apply E_monotone; [apply Hlaw | auto].
  - intros s. unfold net. rewrite E_less, (proj2 Hlaw). ring.
Qed.

Lemma scored_above n h y a d : usable d = true ->
  (forall s, is_listed s = true ->
     worth n h y a s - reserve n <= lookup 0 (search_or [] scores s) a) ->
  E d (fun s => worth n h y a s - reserve n) <= scored d a.
Proof.
  intros [Hd Hlisted]%andb_prop Hscores. rewrite forallb_forall in Hlisted.
  unfold scored. rewrite E_quickly_sound, E_push. apply E_ordered; auto.
Qed.

Lemma mixed_sound n h y weights d :
  bounded n -> fst (mixed weights d) = true -> E d (net n h y) <= snd (mixed weights d).
Proof.
  unfold mixed. set (parts := push _ weights). set (rest := tidy _). cbn [fst snd].
  intros Hn [Hparts Hrest]%andb_prop.
  replace (E d (net n h y))
    with (E parts (fun p => E (belief p) (net n h y)) + E rest (net n h y))
    by (unfold rest; rewrite E_tidy, E_app, E_bind, E_scale; ring).
  rewrite E_quickly_sound. apply Qcplus_le_compat.
  - apply E_ordered; [easy|]. intros p (k & <- & _)%possible_push.
    apply each_action. intros a Ha. now apply Hn.
  - apply each_action. intros a Ha. eapply Qcle_trans; [|apply (highest_above _ a Ha)].
    now apply scored_above, Hn.
Qed.

Lemma ahead_sound n h most row d : bounded n -> check_ahead most row d = true ->
  E d (fun o => net n h (fst o) (snd o)) <= most.
Proof.
  intros Hn [Hok Hmost%at_least_sound]%andb_prop. refine (Qcle_trans _ _ _ _ Hmost). clear Hmost.
  revert Hok. generalize (length d) as fuel. intros fuel. revert d.
  induction fuel as [|fuel IH]; intros [|[[y s] w] d']; cbn [by_view];
    [intros _; apply Qcle_refl | discriminate | intros _; apply Qcle_refl |].
  generalize (((y, s), w) :: d'). intros d. cbn [fst snd].
  intros [Hown%(mixed_sound n h y _ _ Hn) Hothers%IH]%andb_prop.
  refine (Qcle_trans _ _ _ _ (Qcplus_le_compat _ _ _ _ Hown Hothers)).
  rewrite E_push, !E_restrict, <- E_plus. erewrite E_ext; [apply Qcle_refl|].
  intros [y' s']. cbn [fst snd]. destruct (same_spec y' y) as [->|]; cbn [negb ind]; ring.
Qed.

Lemma reserve_shrinks n : 0 <= margin -> 0 <= reserve n /\ reserve n <= reserve (S n) + margin.
Proof.
  unfold reserve. set (early := Z.max _ _). set (late := Z.max _ _). intros Hmargin.
  assert (Hlow : (0 <= early # 1)%Q) by (unfold Qle, early; cbn [Qnum Qden]; lia).
  assert (Hhigh : (early # 1 <= (late # 1) + 1)%Q)
    by (unfold Qle, Qplus, early, late; cbn [Qnum Qden]; lia).
  clear - Hlow Hhigh Hmargin. as_rationals.
  set (p := early # 1) in *. set (q := late # 1) in *. split; nra.
Qed.

Section Accepted.
Hypothesis Hmargin : 0 <= margin.
Hypothesis Hscores : forall e, In e (entries scores) -> check_scores e = true.
Hypothesis Hpoints : forall p, In p (map snd (entries points)) -> check_point p = true.

Lemma listed_checked s a : is_listed s = true -> In a actions ->
  let q := lookup 0 (search_or [] scores s) a in
  check_backup q (surely s) a [] = true /\ mass (snd (move s a)) <= 1 /\ 0 <= q + reserve 0.
Proof.
  unfold is_listed, search_or. destruct (search scores s) eqn:Hs; [|easy]. intros _ Ha.
  apply search_entries, Hscores in Hs. unfold check_scores in Hs. rewrite forallb_forall in Hs.
  now destruct (andb_prop _ _ (Hs a Ha)) as [[? ?%at_least_sound]%andb_prop ?%at_least_sound].
Qed.

Lemma backup_sound n h y a most b row : bounded n -> In a actions -> usable b = true ->
  check_backup most b a row = true -> E b (fun s => worth (S n) h y a s - reserve (S n)) <= most.
Proof.
  intros Hn Ha [Hb Hlisted]%andb_prop Hahead%(ahead_sound n ((y, a) :: h) _ _ _ Hn).
  rewrite forallb_forall in Hlisted. rewrite E_quickly_sound, E_bind, !E_push in Hahead.
  set (ahead := fun s => E (snd (move s a)) _) in Hahead.
  apply (Qcle_trans _ (E b (fun s => fst (move s a) + margin + ahead s))).
  - apply E_ordered; [easy|]. intros s Hs%Hlisted. unfold ahead, net. rewrite E_less. cbn [worth].
    destruct (listed_checked s a Hs Ha) as (_ & Hmass & _), (reserve_shrinks n Hmargin) as [R0 R1].
    clear - Hmass R0 R1. as_rationals. nra.
  - rewrite !E_plus, E_const. clear - Hahead. as_rationals. lra.
Qed.

Lemma always_bounded n : bounded n.
Proof.
  assert (Hpoint : forall k,
    numbered_point k = Point [] 0 [] \/ check_point (numbered_point k) = true).
  { intros k. unfold numbered_point, search_or. destruct (search points k) eqn:Hk; [right|auto].
    apply Hpoints, (in_map snd _ _ (search_entries _ _ _ Hk)). }
  induction n as [|n IH]; intros h y a Ha.
  - split.
    + intros s Hs. destruct (listed_checked s a Hs Ha) as (_ & _ & Hq). cbn [worth].
      set (q := lookup _ _ a) in *. clearbody q. clear - Hq. as_rationals. lra.
    + intros k. destruct (Hpoint k) as [->|[[_ Hq%at_least_sound]%andb_prop _]%andb_prop]; [easy|].
      cbn [worth]. rewrite E_const. clear - Hq. as_rationals. lra.
  - assert (Hlisted : forall s, is_listed s = true ->
      worth (S n) h y a s - reserve (S n) <= lookup 0 (search_or [] scores s) a).
    { intros s Hs. rewrite <- (E_surely s (fun s => worth (S n) h y a s - reserve (S n))).
      apply (backup_sound n h y a _ _ [] IH Ha); [|now apply listed_checked].
      unfold usable. cbn [surely map fst forallb]. now rewrite Hs. }
    split; [easy|]. intros k.
    destruct (Hpoint k) as [->|[[Husable _]%andb_prop Hall]%andb_prop]; [easy|].
    rewrite forallb_forall in Hall. specialize (Hall a Ha). destruct (lookup None _ a).
    + eauto using backup_sound.
    + eauto using Qcle_trans, scored_above, at_least_sound.
Qed.
End Accepted.

Lemma check_core_sound starts row high n :
  check_core starts row high = true -> (N.to_nat patience <= n)%nat ->
  E starts (fun o => E (policy [] (fst o)) (fun a => worth n [] (fst o) a (snd o))) <= high.
Proof.
  unfold check_core. rewrite !andb_true_iff, !forallb_forall.
  intros [[[Hmargin%at_least_sound Hscores] Hpoints] Hstart] Hn.
  apply (ahead_sound n []) in Hstart; [|now apply always_bounded].
  erewrite E_ext; [exact Hstart|]. intros o. unfold net, reserve.
  replace (Z.max _ _) with 0%Z by lia. change (frac 0 1) with 0. ring.
Qed.
End Core.

Section Ceiling.
Context {X U Y A : Type} `{Key U} `{Key Y} `{Key A} (M : mdp X A) (view : X -> Y) (hide : X -> U).
Variables (K : hidden U Y A) (discount : Qc) (horizon : option nat).

(** A state counts the steps that are left, or has 0 if there is no horizon. An action that is not
    available pays [penalty] and ends the episode. Any penalty will do: no lawful agent meets it. *)
Definition timed (penalty : Qc) (s : N * U) a : Qc * law (Y * (N * U)) :=
  let d := onward K (snd s) a in
  let later o := (fst (snd o), (N.pred (fst s), snd (snd o))) in
  if member a (offered K (snd s))
  then (E_quickly d fst,
    if fst s =? 1%N then [] else scale discount (tidy (push later (going_on d))))
  else (penalty, []).

Definition check_memory_ceiling penalty margin patience
    (scores : list (N * U * list Qc)) (points : list (point (N * U) Y A)) row high :=
  let actions := all_actions K in
  let steps := match horizon with Some n => N.of_nat n | None => 0%N end in
  let move := cached (fun p => timed penalty (fst p) (snd p)) (list_prod (map fst scores)
    actions) in
  match horizon, actions with Some O, _ | _, [] => false | _, _ => true end
  && check_core actions (fun s a => move (s, a))
       (indexed (map (fun e => (fst e, combine actions (snd e))) scores))
       (indexed (combine (map N.of_nat (seq 0 (length points))) points)) margin patience
       (push (fun o => (fst o, (steps, snd o))) (first K)) row high.

Hypothesis Hhides : hides M view hide K.

(** A policy that is made lawful where it is not, which is only where it is never asked. *)
Definition mended a0 (policy : list (Y * A) -> Y -> law A) h y :=
  let d := policy h y in
  if check_law d && forallb (fun a => member a (all_actions K)) (map fst d) then d else surely a0.

Lemma mended_same a0 policy k past x : legal M (with_memory view policy) (S k) past x ->
  mended a0 policy (recalled view past) (view x) = with_memory view policy past x.
Proof.
  intros [[Hpositive Hmass] Hoffers]. unfold mended, check_law, with_memory in *.
  rewrite Hmass, same_refl, !(proj2 (forallb_forall _ _)); [easy|..].
  - intros a [Ha%member_In _]%Hoffers. now apply member_In, (hides_actions _ _ _ _ Hhides x).
  - intros [a w] Hw%Hpositive. unfold is_positive. cbn [snd]. now rewrite (proj1 (Qclt_alt _ _) Hw).
Qed.

Lemma earned_is_worth a0 policy penalty move : (forall s a, move s a = timed penalty s a) ->
  forall k n left past x, left = 0%N /\ n = k \/ left = N.of_nat k /\ (1 <= k <= n)%nat ->
  legal M (with_memory view policy) k past x ->
  earned M discount (with_memory view policy) k past x
  = E (mended a0 policy (recalled view past) (view x))
      (fun a => worth move (mended a0 policy) n (recalled view past) (view x) a (left, hide x)).
Proof.
  intros Hmove. induction k as [|k IH]; intros [|n] left past x Hleft Hlegal; try lia.
  { symmetry. now apply E_zero. }
  rewrite (mended_same _ _ _ _ _ Hlegal). apply E_possible. intros a [Ha Hlater]%(proj2 Hlegal).
  cbn [worth]. rewrite Hmove. unfold timed, on_offer in *. cbn [fst snd].
  rewrite <- (hides_offers _ _ _ _ Hhides), Ha. cbn [fst snd]. unfold backup.
  rewrite E_plus, E_quickly_sound, <- (hides_step _ _ _ _ Hhides). f_equal.
  destruct (same_spec left 1%N).
  - replace k with O by lia. apply E_zero. intros [r [x'|]] _; cbn [snd earned]; ring.
  - rewrite E_scale, E_tidy, E_push, E_going_on, <- (hides_step _ _ _ _ Hhides), <- E_times.
    apply E_possible. intros [r [x'|]] Hx'; cbn [observe fst snd option_map]; [f_equal|ring].
    apply (IH n (N.pred left) ((x, a, r) :: past)); [lia | now apply Hlater].
Qed.

Theorem check_memory_ceiling_sound penalty margin patience scores points row high :
  check_memory_ceiling penalty margin patience scores points row high = true ->
  memory_at_most M discount horizon view high.
Proof.
  intros [Hsizes Hcore]%andb_prop.
  assert (exists a0, In a0 (all_actions K)) as [a0 Ha0].
  { destruct (all_actions K); [now destruct horizon as [[]|] | eexists; now left]. }
  assert (Hmended : forall policy h y, is_law (mended a0 policy h y) /\
    incl (map fst (mended a0 policy h y)) (all_actions K)).
  { intros policy h y. unfold mended. destruct (_ && _) eqn:Hd.
    - apply andb_prop in Hd as [?%check_law_sound Hall]. rewrite forallb_forall in Hall.
      split; [easy|]. now intros a ?%Hall%member_In.
    - split; [apply surely_is_law | now intros a [<-|[]]]. }
  assert (Hsteps : forall k n policy, (N.to_nat patience <= n)%nat ->
    match horizon with Some steps => k = steps /\ (1 <= k <= n)%nat | None => n = k end ->
    lawful M (with_memory view policy) k ->
      return_of M discount (with_memory view policy) k <= high).
  { intros k n policy Hn Hk Hlawful.
    refine (Qcle_trans _ _ _ _ (check_core_sound _ _ _ _ _ _ _ (Hmended policy) _ _ _ n Hcore Hn)).
    rewrite E_push, <- (hides_start _ _ _ _ Hhides). unfold return_of.
    erewrite E_possible; [apply Qcle_refl|]. intros x Hx%Hlawful. cbn [fst snd].
    apply (earned_is_worth a0 policy penalty _ (fun s a => cached_same _ _ (s, a)) k n _ []);
      [destruct horizon; lia | easy]. }
  unfold memory_at_most. destruct horizon as [[|k]|]; [easy|..].
  - intros policy. apply (Hsteps _ (S k + N.to_nat patience)%nat); lia.
  - exists (N.to_nat patience). intros k Hk policy. now apply (Hsteps k k).
Qed.
End Ceiling.
